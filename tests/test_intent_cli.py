import csv
import io
import json

import pytest

from crid_afri.intent.workflow import load_model, train_model

LABELLED = (
    "id,text,label\n01,play some jazz,NA\n02,play an album,NA\n03,will it rain,007\n04,is it cold,007\n"
)
TRAIN = ("intent", "train", "labelled.csv", "--out", "model")


@pytest.fixture(autouse=True)
def labelled(tmp_path):
    (tmp_path / "labelled.csv").write_text(LABELLED)


@pytest.fixture
def model(tmp_path):
    train_model(tmp_path / "labelled.csv", tmp_path / "model", encoder=None)


@pytest.mark.parametrize(
    ("table", "kind"),
    [
        ("id,text\n01,pay chess\n", "paired by id"),
        ("text,label\npay,NA\n", "labelled"),
        ("text\npay\n", "unlabelled"),
    ],
)
def test_training_says_what_the_asr_table_is(cli, tmp_path, table, kind):
    (tmp_path / "asr.csv").write_text(table)
    result = cli(*TRAIN, "--asr", "asr.csv", "--encoder", "none", "--seed", 3)
    assert (result.returncode, result.stdout) == (0, "")
    assert f"ASR text, {kind}" in result.stderr
    assert load_model(tmp_path / "model").seed == 3


def test_crid_trains_from_pairs_and_every_kind_of_network(cli, tmp_path):
    (tmp_path / "asr.csv").write_text("id,text\n01,pay some jazz\n")
    (tmp_path / "nbest.csv").write_text("id,text\n1,will it rain\n1,will it train\n")
    (tmp_path / "conf.csv").write_text("transcription,hypothesis\nis it cold,is it gold\n")
    (tmp_path / "sausages").write_text("u [ 1 0.7 2 0.3 ]\n")
    (tmp_path / "words.txt").write_text("<eps> 0\nplay 1\nclay 2\n")
    networks = ("--nbest", "nbest.csv", "--spokenvec", "conf.csv", "--kaldi", "sausages", "words.txt")
    assert "with 4 confusions" in cli(*TRAIN, "--method", "crid", "--asr", "asr.csv", *networks).stderr
    scores = json.loads(cli("intent", "evaluate", "model", "labelled.csv", "--json").stdout)
    assert scores == {"accuracy": 1, "macro_f1": 1, "n": 4}


def test_prediction_keeps_every_row_and_column(cli, model, tmp_path):
    rows = [["Note", " Text"], ["0010", "play, jazz"], ["NA", ""], ["", "will it\nrain"]]
    with (tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    output = list(csv.reader(io.StringIO(cli("intent", "predict", "model", "in.csv").stdout)))
    assert [row[:2] for row in output] == rows
    assert output[0][2:] == ["intent", "confidence"]
    assert (output[1][2], output[3][2]) == ("NA", "007")
    assert float(output[2][3]) < 0.56


def test_an_unknown_label_counts_as_an_error(cli, model, tmp_path):
    (tmp_path / "in.csv").write_text("text,label\nplay jazz,NA\nplay jazz,other\n")
    result = cli("intent", "evaluate", "model", "in.csv")
    assert result.stdout.splitlines()[0] == "accuracy 0.5"
    assert "1 row(s) have a label that the model never learnt" in result.stderr


@pytest.mark.parametrize(
    ("labelled_text", "asr_text", "message"),
    [
        ("text,label\nhi,a\nho,a\n", "text\nhi\n", "labelled.csv: every row has the label 'a'"),
        ("text,label\nhi,a\nho,\n", "text\nhi\n", "labelled.csv, row 3: 'label' is empty"),
        (LABELLED, "id,text\n01,pay\n9,pay\n", "asr.csv, row 3: id '9' is not in labelled.csv"),
        (LABELLED, "id,text,label\n01,pay,007\n", "asr.csv, row 2: label '007' differs"),
        (LABELLED + "01,again,NA\n", "id,text\n01,pay\n", "labelled.csv, row 6: id '01' occurs twice"),
    ],
)
def test_tables_that_do_not_fit_are_refused(refused, tmp_path, labelled_text, asr_text, message):
    (tmp_path / "labelled.csv").write_text(labelled_text)
    (tmp_path / "asr.csv").write_text(asr_text)
    assert message in refused(*TRAIN, "--asr", "asr.csv")
    assert not (tmp_path / "model").exists()


def test_an_encoder_that_cannot_be_loaded_is_named(refused, tmp_path):
    (tmp_path / "hollow").mkdir()
    assert "model 'hollow' cannot be loaded" in refused(*TRAIN, "--encoder", "hollow")


def test_nothing_of_the_users_is_overwritten(refused, model, tmp_path):
    assert "also an input" in refused("intent", "predict", "model", "labelled.csv", "--out", "labelled.csv")
    (tmp_path / "gold.csv").write_text("text,Intent\nplay,music\n")
    assert "already has a column 'intent'" in refused("intent", "predict", "model", "gold.csv")
    (tmp_path / "model/notes.txt").write_text("mine")
    assert "did not write" in refused(*TRAIN)
    assert (tmp_path / "labelled.csv").read_text() == LABELLED
    assert (tmp_path / "model/notes.txt").read_text() == "mine"
