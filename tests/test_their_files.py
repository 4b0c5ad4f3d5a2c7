"""Each command gives one answer for a table, however it was saved."""

import csv
import io
import json
import unicodedata
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from crid_afri.cli.main import app
from crid_afri.core.files import InputError
from crid_afri.intent.workflow import evaluate_table, load_model, read_training, train_model
from crid_afri.names.audit import audit

MODEL = Path(__file__).parent / "default_0.1.0"
HEADER = ["id", "text", "label", "reference", "prediction", "speaker"]
ROWS = [
    ["007", "play jazz, please", "música", "Ask Chibudom, please.", "ask chi budom, please", "Ọlá"],
    ["07", "play soul", "música", "Nan is here.", "Nan is here", "Ọlá"],
    ["7", "any rain", "NA", "NA", "NA", "01"],
    ["0070", "any sun", "Nan", "Call Nan.", "call none", "1"],
]


def delimited(rows, delimiter=",", ending="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows(rows)
    return text.getvalue()


def decomposed(row):
    return [unicodedata.normalize("NFD", cell) for cell in row]


SAVED = {
    "semicolon.csv": delimited([HEADER, *ROWS], ";"),
    "tab.tsv": delimited([HEADER, *ROWS], "\t"),
    "windows.csv": "\ufeff" + delimited([HEADER, *ROWS], ending="\r\n"),
    "headers.csv": delimited([[f" {name.title()} " for name in HEADER], *ROWS]),
    "gaps.csv": delimited([HEADER, [], *ROWS[:2], [""] * 6, *ROWS[2:], []]),
    "title.csv": delimited([["Week 1"], [], HEADER, *ROWS]),
    "macos.csv": delimited([HEADER, decomposed(ROWS[0]), *ROWS[1:]]),
    "lines.jsonl": "".join(json.dumps(dict(zip(HEADER, row, strict=True))) + "\n" for row in ROWS),
    "book.xlsx": None,
}


def save(folder, name, text):
    if text is None:
        pd.DataFrame(ROWS, columns=HEADER).to_excel(folder / name, index=False)
    else:
        (folder / name).write_bytes(text.encode())
    return folder / name


def printed(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def answers(path):
    names = save(path.parent, "names.txt", "Chibudom\nNan\n")
    predicted = list(csv.reader(printed("intent", "predict", MODEL, path).splitlines()))
    repaired = list(csv.reader(printed("names", "repair", path, "--names", names).splitlines()))
    scores = json.loads(printed("audit", path, "--names", names, "--by", "label", "--json"))
    return {
        "train": read_training(path, asr=path),
        "predict": [(row[0], *row[-2:]) for row in predicted[1:]],
        "evaluate": printed("intent", "evaluate", MODEL, path),
        "repair": [(row[0], row[-1]) for row in repaired[1:]],
        "audit": [row | {"system": ""} for row in scores],
    }


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return answers(save(tmp_path_factory.mktemp("plain"), "plain.csv", delimited([HEADER, *ROWS])))


def test_labels_names_and_ids_are_read_as_written(plain):
    assert plain["train"]["y"] == ["música", "música", "NA", "Nan"]
    assert plain["repair"][:3] == [("007", "ask Chibudom, please"), ("07", "Nan is here"), ("7", "NA")]
    assert (plain["audit"][0]["speakers"], plain["audit"][0]["mentions"]) == (3, 3)


@pytest.mark.parametrize("name", SAVED)
def test_every_command_gives_the_same_answer(plain, tmp_path, name):
    assert answers(save(tmp_path, name, SAVED[name])) == plain


def test_a_model_with_decomposed_labels_is_scored_against_composed_ones(tmp_path):
    model = load_model(MODEL)
    model.classes_ = pd.Series(decomposed(["música", "NA"])).to_numpy()
    path = save(tmp_path, "t.csv", delimited([HEADER, *ROWS[:3]]))
    assert evaluate_table(model, path)["accuracy"] == 1


def test_labels_that_look_alike_are_pointed_out(tmp_path, caplog):
    read_training(save(tmp_path, "t.csv", "text,label\na,Music\nb,music.\nc,call\n"))
    assert "separate intents: ['Music', 'music.']" in caplog.text


def test_an_utterance_past_the_limit_is_refused_by_its_row(tmp_path):
    path = save(tmp_path, "t.csv", f"text,label\nhi,a\n{'ho ' * 4000},b\n")
    with pytest.raises(InputError, match="row 3: 'text' has 12,000 characters, over the limit of 10,000"):
        train_model(path, tmp_path / "model")
    with pytest.raises(InputError, match=r"X\[1\] has 12,000 characters"):
        load_model(MODEL).predict(["hi", "ho " * 4000])


def test_a_transcript_past_the_limit_is_refused_by_its_row(tmp_path):
    path = save(tmp_path, "t.csv", f"reference,prediction\nhi,hi\nho,{'ho ' * 70_000}\n")
    with pytest.raises(InputError, match=r"row 3: 'prediction' .* over the limit of 200,000"):
        audit(path)


def test_an_output_that_cannot_be_written_is_refused_before_the_input_is_read(tmp_path):
    with pytest.raises(InputError, match="cannot be written"):
        train_model("missing.csv", save(tmp_path, "file", "") / "model")
