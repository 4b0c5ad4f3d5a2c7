import subprocess
import sys

import pandas as pd
import pytest

CALLS = 'id,Prediction,note\n007,"ask  chi budom,\nplease",NA\n008,,x\n009,the line is busy,\n'
REPAIR = ("names", "repair", "calls.csv", "--names", "names.txt")


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "calls.csv").write_text(CALLS)
    (tmp_path / "names.txt").write_text("Chibudom\nFolake\n")


def test_every_row_and_column_is_kept(cli):
    result = cli(*REPAIR)
    assert result.stdout == (
        'id,Prediction,note,repaired\n007,"ask  chi budom,\nplease",NA,"ask  Chibudom,\nplease"\n'
        "008,,x,\n009,the line is busy,,the line is busy\n"
    )
    assert "1 edit(s) in 3 row(s)" in result.stderr


def test_edits_are_written_with_span_and_score(cli, tmp_path):
    assert cli(*REPAIR, "--out", "out.xlsx", "--edits", "edits.csv").stdout == ""
    (edit,) = pd.read_csv(tmp_path / "edits.csv").to_dict("records")
    assert 0.5 < edit.pop("score") <= 1
    assert edit == {"row": 2, "start": 5, "end": 14, "heard": "chi budom", "name": "Chibudom"}
    assert pd.read_excel(tmp_path / "out.xlsx")["repaired"][0] == "ask  Chibudom,\nplease"


def test_no_edit_still_gives_a_table_of_edits(cli, tmp_path):
    cli(*REPAIR, "--threshold", "1", "--edits", "edits.csv")
    assert (tmp_path / "edits.csv").read_text() == "row,start,end,heard,name,score\n"


def test_another_column_and_the_default_list(cli, tmp_path):
    (tmp_path / "calls.csv").write_text("text\nsend it to tandiwe\n")
    assert cli("names", "repair", "calls.csv", "--column", "text").stdout.endswith("send it to Thandiwe\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--column", "text"], "calls.csv: has no column 'text'"),
        (["--names", "missing.txt"], "missing.txt: no such file"),
        (["--names-column", "patient"], "names.txt: has no column 'patient'"),
        (["--out", "calls.csv"], "is also an input"),
        (["--edits", "names.txt"], "is also an input"),
        (["--out", "o.csv", "--edits", "o.csv"], "both --out and --edits"),
        (["--threshold", "0"], "threshold"),
    ],
)
def test_mistakes_get_one_line_and_write_nothing(refused, tmp_path, arguments, message):
    assert message in refused(*REPAIR, *arguments)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["calls.csv", "names.txt"]
    assert (tmp_path / "calls.csv").read_text() == CALLS


def test_an_existing_repaired_column_is_not_overwritten(refused, tmp_path):
    (tmp_path / "calls.csv").write_text("prediction,repaired\na,b\n")
    assert "already has a column 'repaired'" in refused(*REPAIR)


def test_repair_imports_no_heavy_library(tmp_path):
    code = (
        f"import sys; from crid_afri.cli.main import app; app({REPAIR}, standalone_mode=False);"
        "print(sorted({'torch', 'sklearn', 'matplotlib'} & set(sys.modules)))"
    )
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.splitlines()[-1] == "[]"
