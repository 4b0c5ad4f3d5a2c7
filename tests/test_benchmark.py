import pytest

from crid_afri import benchmark
from crid_afri.core.files import InputError
from crid_afri.workloads import FEATURES, Feature

PAGE = "# Speed\n\n<!-- benchmark -->\nold\n<!-- end -->\n\nNotes.\n"


def test_the_table_goes_into_the_page_and_a_second_run_measures_nothing(tmp_path, monkeypatch):
    sizes = []

    def workload(size, seed, device):
        sizes.append(size)
        return FEATURES["audit"].workload(size, seed, device)

    monkeypatch.setattr(benchmark, "FEATURES", {"audit": Feature(workload, (5,), "rows", "jiwer")})
    page = tmp_path / "speed.md"
    page.write_text(PAGE)
    table = benchmark.run_benchmark(out=tmp_path / "run", page=page)
    assert page.read_text() == PAGE.replace("old", table)
    name, size, python, command, memory, peer, theirs = table.splitlines()[-1].strip("| ").split(" | ")
    assert (name, size, peer) == ("audit", "5 rows", "jiwer")
    assert 0 < float(python.split()[0]) < float(command.split()[0])
    assert float(memory) > 10 and float(theirs.split()[0]) > 0

    sizes.clear()
    assert benchmark.run_benchmark(out=tmp_path / "run") == table
    assert not sizes


@pytest.mark.parametrize(
    ("features", "message"),
    [(["audti"], "unknown feature 'audti'"), (["audit"], "name none"), ([], "needs the lines")],
)
def test_a_mistake_is_refused_before_anything_is_timed(tmp_path, features, message):
    (tmp_path / "mine.md").write_text("mine")
    with pytest.raises(InputError, match=message):
        benchmark.run_benchmark(features, tmp_path / "run", page=tmp_path / "mine.md")
    assert [path.name for path in tmp_path.iterdir()] == ["mine.md"]
