import logging

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crid_afri.core import name_lists
from crid_afri.core.datasets import name_list
from crid_afri.core.files import InputError
from crid_afri.core.name_lists import read_names
from crid_afri.core.text import words
from crid_afri.names.lexicon import Lexicon
from crid_afri.names.sounds import SOUNDS, as_english, as_spelt, ipa

NAMES = ["Adébáyọ̀", "Ngozi Okafor", "Nan"]


@pytest.fixture
def saved(tmp_path):
    def write(content, name="names.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("names.txt", "{0}\n{1}\n{2}"),
        ("names.txt", "\ufeff{0}\r\n\r\n{1}\r\n{2}\r\n"),
        ("names.txt", "Names\n{0}\n{1}\n{2}\n"),
        ("names.csv", "{0}\n{1}\n{2}\n"),
        ("names.csv", "{0},{1},{2}\n"),
        ("names.csv", ' NAME \n""\n{0}\n{1}\n{2}\n'),
        ("names.csv", "Staff names\nName\n{0}\n{1}\n{2}\n"),
        ("names.csv", "Staff names\n{0},{1}\n{2},\n"),
        ("names.csv", ",Name\n0,{0}\n1,{1}\n2,{2}\n"),
        ("names.csv", "id,full_name,shipname\n1,{0},Rose\n2,{1},no name\n3,{2},Rose\n"),
        ("names.csv", "First name;Surname;Town\n{0};{1};Jos, Plateau\n{2};;Kano\n"),
        ("names.csv", "Our names,\nYORUBA,SOUTH SOUTH\n{0},{1}\n,{2}\n"),
        ("names.txt", "{0}\n{1}\nIgbo names\n{2}\n"),
        ("names.csv", "Name,Meaning\n{0},grace\n{1},my name will not be lost,rare\n{2},heart\n"),
        ("names.csv", "Igbo,Meaning\n{0},grace\n{1},blessing\n{2},heart\n"),
        ("names.csv", "Yoruba names,Igbo,Hausa\n{0},{1},{2}\n"),
        ("names.csv", "Yoruba,Igbo\n{0},{1}\n{2},,check this\n"),
        ("names.csv", "name;notes\n{0};a, b, c, d\n{1};e, f, g\n{2};h\n"),
        ("names.csv", "Yoruba\n{0}\n{1}\n{2}\n"),
        ("names.tsv", "name\tlanguage\n{0}\tYoruba\n{1}\tIgbo\n{2}\tHausa\n"),
        ("names.jsonl", '{{"name": "{0}", "ward": "A"}}\n{{"name": "{1}"}}\n{{"name": "{2}"}}\n'),
    ],
)
def test_lists_as_people_keep_them(saved, name, template):
    assert read_names(saved(template.format(*NAMES), name)) == NAMES


def test_workbook_with_other_columns(tmp_path):
    pd.DataFrame({"Igbo Names": NAMES, "Gender": list("MFU")}).to_excel(tmp_path / "n.xlsx", index=False)
    assert read_names(tmp_path / "n.xlsx") == NAMES


def test_a_language_is_a_heading_only_in_the_first_row_and_the_log_says_so(saved, caplog):
    assert read_names(saved("Thandiwe\nZulu\n")) == ["Thandiwe", "Zulu"]
    with caplog.at_level(logging.INFO, "crid_afri"):
        assert read_names(saved("Zulu\nThandiwe\n")) == ["Thandiwe"]
    assert "below row 1, under ['Zulu']" in caplog.text


def test_a_line_of_a_text_file_is_one_name(saved):
    assert read_names(saved("Okafor, Ngozi\nBello; Tunde\n", "n.txt")) == ["Okafor, Ngozi", "Bello; Tunde"]


def test_columns_can_be_chosen(saved):
    assert read_names(saved("patient,ward\nFolake,Maternity\n"), ["Patient"]) == ["Folake"]


def test_what_is_left_out_is_counted(saved, caplog):
    with caplog.at_level(logging.INFO, "crid_afri"):
        assert read_names(saved("name\nFolake\n12\n?\n")) == ["Folake"]
    assert "skipped 2 cell(s)" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no names"),
        ("name\n", "has no names"),
        ("name\nFolake\n" + "a" * 101, "row 3: .* too long"),
        ('name,ward\n"Folake,A\nNgozi,B\n', "row 2: .*quotation"),
        ("name\nAdébayo\n".encode("latin-1"), "not UTF-8"),
    ],
)
def test_bad_lists_name_their_fault(saved, content, message):
    with pytest.raises(InputError, match=rf"names\.csv.*{message}"):
        read_names(saved(content))


def test_a_list_past_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr(name_lists, "MAX_NAMES", 2)
    with pytest.raises(InputError, match="row 3: the list has more than 2 names"):
        read_names(saved("Ada\nObi\nEze\n"))


def test_lexicon_keeps_the_first_spelling_and_tells_tones_apart():
    assert list(Lexicon([" Ngozi  Okafor", "NGOZI OKAFOR", "Ọlá", "Ola", "?"])) == [
        "Ngozi Okafor",
        "Ọlá",
        "Ola",
    ]


def test_a_path_is_not_taken_for_a_list_of_letters():
    with pytest.raises(TypeError, match=r"Lexicon\.read"):
        Lexicon("names.csv")


def test_default_lexicon_has_african_people_and_cities():
    lexicon = Lexicon.default()
    assert all(name in lexicon for name in ["Ngozi", "Wanjiku", "Abeokuta", "Dar es Salaam"])
    assert not any(name in lexicon for name in ["John", "Paris"])


@pytest.mark.parametrize(
    ("which", "size", "heading"),
    [("nigerian", 1716, "Name"), ("by_language", 967, "Yoruba"), ("igbo", 964, "Igbo Names")],
)
def test_the_papers_lists_load(mirror, which, size, heading):
    lexicon = Lexicon.read(name_list(which))
    assert len(lexicon) == size
    assert heading not in lexicon


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Ngozi", "ŋɡozi"),
        ("Mbeki", "mbeki"),
        ("Nnamdi", "nnamdi"),
        ("Ṣẹ́gun", "ʃɛɡun"),
        ("Ng’ang’a", "ŋaŋa"),
        ("Ɔsɛi Tutu", "ɔsɛi tutu"),
        ("Ssejjemba", "sedʒemba"),
        ("Aminah", "amina"),
        ("አበበ", ""),
    ],
)
def test_pronunciations(name, expected):
    assert ipa(name) == expected


@given(st.text() | st.text("abcdeghjknqxy'ɛɔŋɲɓɗʃʒṣẹọ\u0301\u0323 "))
def test_any_word_is_read_in_the_alphabet(text):
    for word in words(text):
        assert set(as_spelt(word) + as_english(word)) <= set(SOUNDS)


@pytest.mark.parametrize("top", ["", "Yoruba names\n"])
def test_names_above_a_subheading_are_kept(tmp_path, top):
    (tmp_path / "names.txt").write_text(f"{top}Ade\nBola\nSurnames\nOkafor\n")
    assert read_names(tmp_path / "names.txt") == ["Ade", "Bola", "Okafor"]
