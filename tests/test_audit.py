import json
import subprocess
import sys
from html.parser import HTMLParser

import jiwer
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crid_afri.core.datasets import afrispeech_predictions
from crid_afri.core.files import InputError
from crid_afri.names.audit import audit, run_audit
from crid_afri.names.report import REPORT_FILES, render_report, write_report

NAMES = ["Chibudom", "Amara", "Will"]


@pytest.fixture
def clips():
    rows = [
        ("Ask Chibudom to lock the gate tonight.", "ask chi budom to lock the gate tonight", "s1", "Igbo"),
        ("Amara will sell yams.", "Amara will sell jams", "s2", "Igbo"),
        ("The camera is late.", "The Amara is late", "s3", "Luo"),
        ("Call Amara.", "", "s3", ""),
    ]
    return pd.DataFrame(rows, columns=["reference", "prediction", "speaker", "accent"])


@pytest.fixture
def files(clips, tmp_path):
    clips.to_csv(tmp_path / "old.csv", index=False)
    clips.assign(prediction=clips["reference"]).to_csv(tmp_path / "new.csv", index=False)
    (tmp_path / "names.txt").write_text("\n".join(NAMES))
    (tmp_path / "training.txt").write_text("ask amara to lock the gate tonight\n")
    return tmp_path


def test_scores_worked_out_by_hand(clips):
    scores = audit(clips, names=NAMES, by="accent").set_index("subset")
    assert scores["n"].to_dict() == {
        "All": 4,
        "AfriVal": 3,
        "accent=(blank)": 1,
        "accent=Igbo": 2,
        "accent=Luo": 1,
    }
    whole = scores.loc["All"]
    assert whole[["speakers", "words", "substitutions", "deletions", "insertions"]].tolist() == [
        3,
        17,
        3,
        2,
        1,
    ]
    assert whole[["wer", "name_recall", "name_precision", "name_cer"]].tolist() == [
        6 / 17,
        1 / 3,
        1 / 2,
        6 / 18,
    ]
    assert whole["wer_low"] < whole["wer"] < whole["wer_high"]


TEXT = st.text("ab A.\n", max_size=20)


@settings(max_examples=40)
@given(st.lists(st.tuples(TEXT.filter(str.strip), TEXT, st.sampled_from("xy")), min_size=1, max_size=8))
def test_every_subset_equals_jiwer(rows):
    table = pd.DataFrame(rows, columns=["reference", "prediction", "group"])
    scores = audit(table, by="group", normalise="none").set_index("subset")
    for subset, part in [("All", table), *((f"group={key}", part) for key, part in table.groupby("group"))]:
        texts = part["reference"].tolist(), part["prediction"].tolist()
        peer = jiwer.process_words(*texts)
        ours = scores.loc[subset, ["substitutions", "deletions", "insertions", "wer", "cer"]].tolist()
        assert ours == [peer.substitutions, peer.deletions, peer.insertions, peer.wer, jiwer.cer(*texts)]


def test_missing_predictions_count_as_deletions_and_are_noted():
    result = run_audit(pd.DataFrame({"reference": ["a b", "c", "..."], "prediction": [None, "c", "d"]}))
    assert result.scores.loc[0, ["n", "deletions", "insertions", "wer"]].tolist() == [3, 2, 1, 1]
    notes = " ".join(result.notes)
    assert "1 empty prediction" in notes and "1 reference(s) have no words" in notes and "no speaker" in notes


def test_lowercase_references_match_names_without_case_and_the_report_says_so(clips):
    assert "without case" not in render_report(run_audit(clips, names=NAMES))
    result = run_audit(clips.assign(reference=clips["reference"].str.lower()), names=NAMES)
    assert result.scores.loc[0, "mentions"] == 4
    assert "names are matched without case" in render_report(result)


def test_repeating_a_speakers_clips_does_not_narrow_the_interval(clips):
    ends, repeated = ["wer_low", "wer_high"], pd.concat([clips] * 50)
    assert audit(repeated)[ends].equals(audit(clips)[ends])
    assert audit(repeated.drop(columns="speaker")).loc[0, "wer_high"] < audit(clips).loc[0, "wer_high"]


def test_training_text_splits_every_subset(clips):
    both = pd.DataFrame([("Amara met Chibudom", "amara met", "s4", "Luo")], columns=clips.columns)
    training = ["ask amara to lock the gate tonight"]
    scores = audit(pd.concat([clips, both]), names=NAMES, by="accent", training=training).set_index("subset")
    figures = scores[["n", "mentions", "name_recall"]].T.to_dict("list")
    assert figures["All / pattern seen"] == [1, 1, 0]
    assert figures["All / name seen"] == [3, 3, 2 / 3]
    assert figures["All / name unseen"] == [2, 2, 0]
    assert figures["accent=Luo / pattern unseen, name seen"] == [1, 1, 1]
    assert "accent=Luo / pattern seen" not in figures


def test_comparisons_pair_clips_in_any_order(clips):
    twice = pd.concat([clips, clips.assign(speaker="s9", prediction="")])
    result = run_audit({"a": twice, "b": twice[::-1]}, names=NAMES)
    assert (result.comparisons[["difference", "low", "high"]].dropna() == 0).all(axis=None)
    assert set(result.comparisons.query("subset == 'All'")["n"]) == {8}


def test_comparisons_use_the_shared_clips_and_count_the_rest(clips):
    perfect = clips.assign(prediction=clips["reference"])[:3].drop(columns="speaker")
    result = run_audit({"perfect": perfect, "old": clips})
    (row,) = result.comparisons.query("metric == 'wer'").itertuples()
    assert (row.system, row.baseline, row.n, row.difference) == ("old", "perfect", 3, 4 / 15)
    assert any(note.startswith("old: 1 clip(s) have no match by reference") for note in result.notes)
    assert "Against perfect" in render_report(result)
    assert run_audit([clips[:2], clips[2:]]).comparisons.empty


def test_spellings_of_one_group_are_merged_and_noted():
    groups = ["Yorùbá", "Yorùbá", "YORÙBÁ", " Yoru\u0300ba\u0301.", "A+", "A-"]
    result = run_audit(pd.DataFrame({"reference": "a", "prediction": "a", "group": groups}), by="group")
    sizes = result.scores.set_index("subset")["n"].to_dict()
    assert sizes == {"All": 6, "group=A+": 1, "group=A-": 1, "group=Yorùbá": 4}
    assert sum("counts as 'Yorùbá'" in note for note in result.notes) == 2


def test_a_table_without_reference_words_is_refused(clips):
    with pytest.raises(InputError, match="'reference' has no words"):
        audit(clips.assign(reference=""))


def test_several_columns_are_several_systems(clips):
    scores = audit({"a": clips.assign(repaired=clips["reference"])}, prediction=["prediction", "repaired"])
    assert scores.set_index("system")["wer"].to_dict() == {"a: prediction": 6 / 17, "a: repaired": 0}


def test_missed_names_say_what_was_heard(clips):
    missed = run_audit({"a": pd.concat([clips, clips[:1]])}, names=NAMES).missed_names
    assert missed.to_numpy().tolist() == [
        ["a", "chibudom", 2, 2, "chi budom (2)"],
        ["a", "amara", 2, 1, "(nothing) (1)"],
    ]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += data


def test_users_text_stays_text_and_the_page_loads_nothing(tmp_path):
    markup = "<script>x</script><img/src=x>{{7*7}}"
    table = pd.DataFrame({"reference": [f"Amara {markup}"], "prediction": [markup], "@group": [markup]})
    result = run_audit({"=1+1": table, markup: table}, names=NAMES, by="@group", normalise="none")
    write_report(result, tmp_path / "report")
    page = Page((tmp_path / "report/report.html").read_text(encoding="utf-8"))
    assert markup in page.text and "svg" in page.tags
    assert not page.tags & {"script", "img", "link"} and not page.attributes & {"src", "href"}
    for name in REPORT_FILES[:3]:
        text = pd.read_csv(tmp_path / "report" / name).select_dtypes("str").stack().dropna()
        assert "'=1+1" in set(text) and not text.str.match("[=+@-]").any()


@pytest.mark.parametrize("prediction", ["good morning", ""])
def test_a_report_without_mentions_has_no_invented_figures(prediction):
    table = pd.DataFrame({"reference": ["Good morning"], "prediction": [prediction]})
    result = run_audit([table, table], names=NAMES, training=["good morning"])
    assert result.scores.set_index("subset").loc["AfriVal", "n"].tolist() == [0, 0]
    assert result.scores["name_recall"].isna().all() and "nan" not in render_report(result).lower()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"normalise": "whisper"}, "must be 'names' or 'none'"),
        ({"resamples": 3}, "resamples must be"),
        ({"by": "gender"}, "has no column 'gender'"),
        ({"speaker": "who"}, "has no column 'who'"),
        ({"training": [" "]}, "has no words"),
    ],
)
def test_bad_options_are_refused(clips, options, message):
    with pytest.raises(InputError, match=message):
        audit(clips, **options)


def test_the_command_prints_json_and_writes_a_report_twice(cli, files):
    arguments = [
        "old.csv",
        "new.csv",
        "--names",
        "names.txt",
        "--training",
        "training.txt",
        "--out",
        "report",
    ]
    assert "35.3 [" in cli("audit", *arguments).stdout
    result = cli("audit", *arguments, "--by", "accent", "--json")
    records = {(record["system"], record["subset"]): record for record in json.loads(result.stdout)}
    assert records["old", "All"]["wer"] == pytest.approx(6 / 17) and records["new", "All"]["cer"] == 0
    assert records["old", "accent=Luo"]["name_recall"] is None
    assert "1 empty prediction" in result.stderr
    assert len(pd.read_csv(files / "report/audit.csv")) == len(records)


def test_the_command_names_what_is_wrong(refused, files):
    (files / "ragged.csv").write_text("reference,prediction\na,b\nc,d,e\n")
    assert "ragged.csv, row 3" in refused("audit", "old.csv", "ragged.csv", "--out", "report")
    assert not (files / "report").exists()
    assert "old.csv: has no column 'gender'" in refused("audit", "old.csv", "--by", "gender")
    assert "given twice" in refused("audit", "old.csv", "old.csv")
    assert "gone.txt" in refused("audit", "old.csv", "--training", "gone.txt")
    assert "did not write" in refused("audit", "old.csv", "--out", ".")


def test_the_command_loads_no_heavy_library(files):
    code = (
        "import sys; from crid_afri.cli.main import app;"
        "app('audit old.csv --names names.txt --out report'.split(), standalone_mode=False);"
        "sys.exit(sorted({'torch', 'transformers', 'matplotlib', 'sklearn'} & set(sys.modules)) or 0)"
    )
    result = subprocess.run([sys.executable, "-c", code], cwd=files, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_the_published_wer_of_whisper_large(mirror):
    scores = audit(afrispeech_predictions("whisper-large", "test"), by="domain", normalise="none")
    general = scores.set_index("subset").loc["domain=general"]
    assert (general["n"], round(general["wer"], 3)) == (2364, 0.240)
