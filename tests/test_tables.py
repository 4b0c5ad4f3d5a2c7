import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from crid_afri.core.files import InputError, check_output
from crid_afri.core.tables import read_table, write_table

ROWS = [["007", "call Ngozi, please", "NA"], ["008", "hmm", "Nan"]]
SAVED = {
    "comma.csv": 'id,text,label\n007,"call Ngozi, please",NA\n008,hmm,Nan\n',
    "semicolon.csv": "id;text;label\n007;call Ngozi, please;NA\n008;hmm;Nan",
    "quoted.csv": '"id";"text";"label"\n"007";"call Ngozi, please";"NA"\n"008";"hmm";"Nan"',
    "tab.tsv": "id\ttext\tlabel\n007\tcall Ngozi, please\tNA\n008\thmm\tNan\n",
    "windows.csv": '\ufeff ID ,Text,LABEL\r\n007,"call Ngozi, please",NA\r\n008,hmm,Nan\r\n',
    "titled.csv": 'Week 1,,\n\nid,text,label\n007,"call Ngozi, please",NA\n,,\n\n008,hmm,Nan\n',
    "lines.jsonl": '{"id": "007", "text": "call Ngozi, please", "label": "NA"}\n\n'
    '{"label": "Nan", "id": "008", "text": "hmm"}\n',
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_reads_the_same(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name].encode())
    table = read_table(tmp_path / name, ["text", "label"])
    assert [list(row) for row in zip(table["id"], table["text"], table["label"], strict=True)] == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"text,label\n", "no rows"),
        (b"sentence,label\nhi,a\n", "no column 'text'"),
        (b"text,label\nhi,a\nhi, there,a\n", "row 3: has 3 cell"),
        (b"utterance,kind\ncall mum,call\ntext,label\nhi,a\n", "no column 'text', 'label'"),
        (b'text\tlabel\n"hi\ta\nthe 12"\tb\n', "row 2: a quoted cell runs over"),
        (b"text,label\nhi\n", "row 2: has 1 cell"),
        (b'text,label\nhi,a\n"hi,a\nho,b\n', "row 3: .*quotation"),
        ("text,label\ncafé,a\n".encode("cp1252"), "not UTF-8"),
        ("text,label\nhi,a\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_fault_is_named(tmp_path, content, message):
    (tmp_path / "bad.csv").write_bytes(content)
    with pytest.raises(InputError, match=rf"bad\.csv.*{message}"):
        read_table(tmp_path / "bad.csv", ["text", "label"])


def test_rows_are_numbered_as_in_an_editor(tmp_path):
    (tmp_path / "t.csv").write_text('text,label\n"two\nlines",a\nhi,\n')
    with pytest.raises(InputError, match="row 4: 'label' is empty"):
        read_table(tmp_path / "t.csv", ["text"]).filled("label")


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "jsonl"])
def test_what_is_written_reads_back(tmp_path, suffix):
    frame = pd.DataFrame([*ROWS, ["=1", 'say "ọ̀"\nnow', ""]], columns=["id", "text", "label"])
    write_table(frame, tmp_path / f"t.{suffix}")
    assert (
        read_table(tmp_path / f"t.{suffix}", ["text"]).frame.to_numpy().tolist() == frame.to_numpy().tolist()
    )


@pytest.mark.parametrize("cell", ["one\rtwo", "long " * 30_000])
def test_awkward_cells_read_back(tmp_path, cell):
    write_table(pd.DataFrame({"text": [cell]}), tmp_path / "t.csv")
    assert read_table(tmp_path / "t.csv", ["text"])["text"].tolist() == [cell]


CELLS = st.text(st.sampled_from('aọ0 ,;\t"\n\r='), max_size=6)


@given(st.lists(st.tuples(CELLS.filter(str.strip), CELLS), min_size=1, max_size=4))
def test_any_cells_read_back(tmp_path_factory, rows):
    for name in ("t.csv", "t.jsonl"):
        path = tmp_path_factory.getbasetemp() / name
        write_table(pd.DataFrame(rows, columns=["text", "note"]), path)
        assert list(read_table(path, ["text"]).frame.itertuples(index=False, name=None)) == rows


def workbook(path, **sheets):
    book = Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def test_the_sheet_with_the_columns_is_read_unless_two_have_them(tmp_path):
    path, data = tmp_path / "t.xlsx", [["text"], ["hi"]]
    workbook(path, notes=[["Read me"], ["one"], ["two"]], data=data)
    assert read_table(path, ["text"])["text"].tolist() == ["hi"]
    workbook(path, march=data, april=data)
    with pytest.raises(InputError, match=r"several sheets with data \(march, april\)"):
        read_table(path, ["text"])


def test_a_number_keeps_the_leading_zeros_that_the_sheet_shows(tmp_path):
    book = workbook(tmp_path / "t.xlsx", data=[["id", "age"], [7, 7]])
    book["data"]["A2"].number_format = "000"
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", ["id"]).frame.to_numpy().tolist() == [["007", "7"]]


def test_a_space_in_a_header_stands_for_an_underscore(tmp_path):
    (tmp_path / "t.csv").write_text("Speaker ID,text\n007,hi\n")
    assert read_table(tmp_path / "t.csv", ["speaker_id"])["speaker_id"].tolist() == ["007"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.xls", b"\xd0\xcf", ".xls files are not read"),
        ("t.xlsx", b"PK\x03\x04", "not a readable xlsx workbook"),
        ("t.json", b'[{"text": "hi"}]', "one object a line"),
    ],
)
def test_another_format_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / name, ["text"])


def test_a_cell_that_a_sheet_would_cut_is_refused(tmp_path):
    with pytest.raises(InputError, match="32,767 characters a cell"):
        write_table(pd.DataFrame({"text": ["a" * 40_000]}), tmp_path / "t.xlsx")
    assert not list(tmp_path.iterdir())


def test_an_output_in_another_format_is_refused_before_the_work(tmp_path):
    with pytest.raises(InputError, match=r"\.parquet files are not written"):
        check_output(tmp_path / "out.parquet", [])
