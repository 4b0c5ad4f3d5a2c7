import inspect
import logging
import random
import re
from collections import Counter

import pandas as pd
import pytest

from crid_afri.cli.augment import augment as command
from crid_afri.core.datasets import wikitext
from crid_afri.core.files import InputError
from crid_afri.names import templates as library
from crid_afri.names.augment import PAPER_FILLS, Deck, Filling, augment, fill, fill_templates
from crid_afri.names.entities import DEFAULT_TAGGER, Entity
from crid_afri.names.lexicon import african_cities, african_people
from crid_afri.names.seen import Patterns
from crid_afri.names.templates import detokenise, find_templates, mask, sentences, write_templates

KINDS = {
    "Laura Hill": "PER",
    "Peter Hill": "PER",
    "Hill": "PER",
    "Tom": "PER",
    "Acme": "ORG",
    "Dutch": "MISC",
}
KINDS |= {"New York": "LOC", "York": "LOC", "Alps": "LOC", "Maybe": "PER"}
PEOPLE = [f"Na{first}{second}" for first in "bdfgk" for second in "aeiu"]
TEMPLATES = [f"Today {{PER1}} paid {k} to {{ORG1}} {k} in {{LOC1}}." for k in range(20)]


def tag(texts):
    return [
        [
            Entity(m[0], KINDS[m[0]], *m.span(), 0.5 if m[0] == "Maybe" else 1)
            for m in re.finditer("|".join(KINDS), text)
        ]
        for text in texts
    ]


@pytest.mark.parametrize(
    ("tokenised", "written"),
    [
        ("a well @-@ known 1 @,@ 200 @.@ 5 m wall .", "a well-known 1,200.5 m wall."),
        ("Tom 's dog doesn 't , or does n't , bark !", "Tom's dog doesn't, or doesn't, bark!"),
        ('He said " no " and " yes " ( twice ) ; why ?', 'He said "no" and "yes" (twice); why?'),
        ("the players ' fee rose 5 % to $ 9", "the players' fee rose 5% to $9"),
    ],
)
def test_wikitext_is_detokenised_and_ordinary_text_is_left_alone(tokenised, written):
    assert detokenise(tokenised) == written == detokenise(written)


def test_titles_and_initials_end_no_sentence():
    assert sentences("Dr. Hill met J. Smith . Was it late ? No .") == [
        "Dr. Hill met J. Smith.",
        "Was it late?",
        "No.",
    ]


@pytest.mark.parametrize(
    ("sentence", "template"),
    [
        ("Laura Hill met Tom at Hill's", "{PER1} met {PER2} at {PER1}'s"),
        ("Laura Hill met Peter Hill", "{PER1} met {PER2}"),
        ("Acme left York for New York, then York", "{ORG1} left {LOC1} for {LOC2}, then {LOC1}"),
    ],
)
def test_a_repeated_entity_gets_the_same_slot(sentence, template):
    assert mask(sentence, tag([sentence])[0]) == template


@pytest.mark.parametrize(
    ("sentence", "reason"),
    [
        ("Tom left.", "not 5 to 25 words"),
        ("In 1990 Tom went back home.", "digits"),
        ("Then Tom <unk> went back home.", "digits"),
        ("then Tom went back home", "no capital"),
        ("Then we all went back home.", "no entity"),
        ("Then Maybe went back home again.", "an uncertain entity"),
        ("Then Tom Baker went back home.", "part of a name"),
        ("Then Tom went up the Alps.", "an article"),
        ("Then we all went to York.", "only places"),
        ("Tom, Hill, Acme and York.", "little but names"),
    ],
)
def test_each_dropped_sentence_is_counted_with_its_reason(sentence, reason):
    with pytest.raises(InputError, match=f"Dropped: {reason}.*: 1$"):
        find_templates([sentence], tag)


def test_repeats_go_and_other_entities_stay():
    found = find_templates(["Then Tom sold Dutch cheese there. Then Acme sold Dutch cheese there."], tag)
    assert found == ["Then {PER1} sold Dutch cheese there."]


def test_only_as_much_is_tagged_as_is_needed():
    corpus = [f"Then Tom bought {'very ' * (k % 15)}good {'o' * k}." for k in range(1, 500)]
    tagged = []
    found = find_templates(corpus, lambda texts: tagged.extend(texts) or tag(texts), 10)
    assert len(found) == 10 and len(tagged) == library.SENTENCES_AT_ONCE
    assert found == find_templates(corpus, tag, 10) != find_templates(corpus, tag, 10, seed=1)


def test_slots_are_filled_from_the_right_list_and_differ():
    rng = random.Random(0)
    people, cities = Deck(["Ada", "Obi", "Eze"], rng), Deck(["Kano"], rng)
    for _ in range(50):
        *names, place = fill("{PER1} {PER2} {ORG1} {PER1} {LOC1}", people, cities).text.split()
        assert sorted(names[:3]) == ["Ada", "Eze", "Obi"] and names[3] == names[0] and place == "Kano"


def test_a_bare_possessive_is_completed():
    deck = Deck(["Obi"], random.Random(0))
    assert fill("{PER1}' aunt says '{PER1}' often", deck, deck).text == "Obi's aunt says 'Obi' often"


def test_one_name_is_enough_and_goes_in_as_it_is_spelt():
    table = fill_templates(["{PER1} and {PER2}"], ["Ọlá \\1 {LOC1}"], ["Kano"], Filling(2))
    assert table["text"].tolist() == ["Ọlá \\1 {LOC1} and Ọlá \\1 {LOC1}"] * 2


def test_names_are_used_evenly_and_the_seed_fixes_everything():
    table, again, other = (
        fill_templates(TEMPLATES, PEOPLE, ["Kano"], Filling(10, seed=s)) for s in (0, 0, 1)
    )
    assert table.equals(again) and not table["text"].equals(other["text"])
    assert table["split"].value_counts().to_dict() == {"train": 160, "valid": 20, "test": 20}
    assert Counter(" ".join(table.query("split == 'train'")["names"]).split()) == dict.fromkeys(PEOPLE, 16)
    assert table["id"].is_unique and set(table["seen"]) == {"seen"}


@pytest.mark.parametrize("seed", range(5))
def test_no_test_sentence_repeats_a_training_pattern(seed):
    alike = [f"{start} {{PER1}} was born in {{LOC1}}." for start in ("So", "But", "Later", "And")]
    table = fill_templates(TEMPLATES[:8] + alike, ["Ada"], ["Kano"], Filling(3, 0.25, 0.25, seed=seed))
    assert table.groupby("template")["split"].nunique().max() == 1
    training = table["split"] == "train"
    assert (~training).any() and not Patterns(table["text"][training]).seen(table["text"][~training]).any()


@pytest.mark.parametrize(("people", "unseen"), [(PEOPLE, 0.4), (None, 0)])
def test_names_are_marked_by_what_training_really_has(people, unseen):
    table = fill_templates(TEMPLATES, people, ["Kano"], Filling(10, unseen=unseen))
    taught = set(re.findall(r"[\w']+", " ".join(table.query("split == 'train'")["text"])))
    for row in table[table["names"].str.fullmatch(r"\w+ \w+")].itertuples():
        new = [name for name in row.names.split() if name not in taught]
        assert (row.unseen_names.split(), row.seen) == (new, ["seen", "mixed", "unseen"][len(new)])
    valid, test = (
        set(" ".join(table[table["split"] == s]["unseen_names"]).split()) for s in ("valid", "test")
    )
    assert valid and test and (not unseen or not valid & test)


def test_a_split_left_without_templates_is_reported(caplog):
    with caplog.at_level(logging.WARNING):
        assert set(fill_templates(TEMPLATES[:1], PEOPLE, ["Kano"], Filling(1))["split"]) == {"train"}
    assert "too few distinct templates to keep any for 'test'" in caplog.text


@pytest.mark.parametrize(
    "settings",
    [
        {"fills": 0},
        {"fills": 10**9},
        {"valid": 0.5, "test": 0.5},
        {"test": -1},
        {"unseen": 1},
        {"unseen": 0.01},
    ],
)
def test_impossible_settings_are_refused(settings):
    with pytest.raises(InputError):
        fill_templates(TEMPLATES, PEOPLE, ["Kano"], Filling(**settings))


@pytest.mark.parametrize(
    "line", ["No slot here.", "Call {PERSON}.", "{PER1} met {PER2.", "{PER1} met [PER]."]
)
def test_a_misspelt_slot_names_its_row(tmp_path, line):
    (tmp_path / "t.txt").write_text(f"# mine\nCall {{PER}} now.\n\n{line}\n")
    with pytest.raises(InputError, match=r"t\.txt, row 4: .*needs slots"):
        augment(tmp_path / "t.txt", tmp_path / "out.csv")


def test_a_corpus_that_cannot_work_is_refused_before_tagging(tmp_path):
    (tmp_path / "news.pdf").write_text("Then Tom went back home.")
    for name, cause in {"": "is a folder", "gone.txt": "no such file", "news.pdf": "not read"}.items():
        with pytest.raises(InputError, match=cause):
            augment(tmp_path / name, tmp_path / "out.csv")
    with pytest.raises(InputError, match="cannot exceed"):
        augment("wikitext", tmp_path / "out.csv", min_words=9, max_words=3)


def test_edited_templates_are_never_overwritten(tmp_path):
    path = tmp_path / "out.templates.txt"
    write_templates(TEMPLATES, path)
    write_templates(TEMPLATES[:3], path)
    path.write_text(edited := path.read_text().replace(TEMPLATES[0] + "\n", ""))
    (tmp_path / "news.txt").write_text("Then Tom went back home.")
    with pytest.raises(InputError, match="has been edited"):
        augment(tmp_path / "news.txt", tmp_path / "out.csv")
    assert set(augment(path, tmp_path / "out.csv", PEOPLE, ["Kano"])["template"]) == set(TEMPLATES[1:3])
    assert path.read_text() == edited


def test_the_command_fills_templates_and_protects_its_inputs(cli, refused, tmp_path):
    (tmp_path / "t.txt").write_text("\ufeffCall {PER1} in {LOC1}.\r\n", encoding="utf-8")
    (tmp_path / "staff.txt").write_text("Adébáyọ̀\n", encoding="utf-8")
    result = cli("names", "augment", "t.txt", "--names", "staff.txt", "--out", "s.csv", "--fills", 3)
    assert result.returncode == 0, result.stderr
    table = pd.read_csv(tmp_path / "s.csv")
    assert table["text"].tolist() == [f"Call Adébáyọ̀ in {place}." for place in table["places"]]
    assert len(table) == 3 and set(table["places"]) <= set(african_cities())
    assert "also an input" in refused(
        "names", "augment", "t.txt", "--names", "staff.txt", "--out", "staff.txt"
    )


def test_the_commands_defaults_are_the_librarys():
    defaults = {name: parameter.default for name, parameter in inspect.signature(command).parameters.items()}
    assert Filling(*(defaults[name] for name in ("fills", "valid", "test", "unseen"))) == Filling(PAPER_FILLS)
    assert (defaults["templates"], defaults["tagger"]) == (library.PAPER_TEMPLATES, DEFAULT_TAGGER)
    assert (defaults["min_words"], defaults["max_words"]) == (library.MIN_WORDS, library.MAX_WORDS)


def test_wikitext_gives_templates_that_reproduce_their_sheet(mirror, tmp_path):
    assert not any(re.search(r"@[-,.]@| 's\b| , ", detokenise(text)) for text in wikitext("valid"))
    table = augment("wikitext", tmp_path / "a.csv", count=5, max_words=9)
    assert len(table) == 5 * 200 and not table["text"].str.contains(r"[{@<]").any()
    assert set(" ".join(table["names"]).split()) <= set(" ".join(african_people()).split())
    assert table.equals(augment(tmp_path / "a.templates.txt", tmp_path / "b.csv"))


def test_a_closing_quotation_mark_is_no_possessive():
    deck = Deck(["Obi"], random.Random(0))
    text = fill("She said 'call {PER1}' in {PER1}' style.", deck, deck).text
    assert text == "She said 'call Obi' in Obi's style."
