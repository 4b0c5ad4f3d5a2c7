import subprocess
import sys
from dataclasses import replace

import nbformat
import papermill
import pytest

from crid_afri.intent.crid import SHORT
from crid_afri.runner import study_notebooks
from crid_afri.runs import Run


def write_notebook(path, code, tags=("parameters",)):
    cells = [
        nbformat.v4.new_code_cell("rate = 1", metadata={"tags": list(tags)}),
        nbformat.v4.new_code_cell(code),
    ]
    kernel = {"name": "python3", "language": "python", "display_name": "python3"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)


@pytest.mark.parametrize("name", study_notebooks())
def test_a_study_notebook_has_its_parameters(name):
    assert {"profile", "out", "device", "limit"} <= set(
        papermill.inspect_notebook(str(study_notebooks()[name]))
    )


@pytest.mark.parametrize("name", study_notebooks())
def test_plain_papermill_runs_a_study_notebook_from_any_folder(mirror, tmp_path, name):
    command = [sys.executable, "-m", "papermill", study_notebooks()[name], "done.ipynb", "-p", "limit", "40"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
    tables = list(tmp_path.glob("runs/cpu/results/*.csv"))
    assert tables
    assert all("hardware" in table.read_text().splitlines()[0] for table in tables)


def test_a_failing_notebook_is_named_and_the_next_still_runs(refused, tmp_path):
    write_notebook(tmp_path / "broken.ipynb", "1 / 0")
    write_notebook(tmp_path / "sound.ipynb", "print(repr(rate))")
    assert "broken failed with ZeroDivisionError" in refused(
        "study", "broken.ipynb", "sound.ipynb", "-p", "rate=3e-5"
    )
    assert (
        nbformat.read(tmp_path / "runs/cpu/notebooks/sound.ipynb", 4).cells[-1].outputs[0].text == "3e-05\n"
    )


def test_a_dead_kernel_is_named(refused, tmp_path):
    write_notebook(tmp_path / "dying.ipynb", "import os\nos._exit(1)")
    assert "dying failed" in refused("study", "dying.ipynb")


def test_a_misspelt_parameter_stops_the_study_before_it_starts(refused, tmp_path):
    assert "no parameter 'sedes' (did you mean 'seeds'?) in crid" in refused("study", "crid", "-p", "sedes=1")
    assert not (tmp_path / "runs").exists()


def test_a_notebook_without_the_tag_is_refused(refused, tmp_path):
    write_notebook(tmp_path / "untagged.ipynb", "pass", tags=())
    assert "untagged.ipynb: has no cell tagged 'parameters'" in refused("study", "untagged.ipynb")


def test_a_changed_nested_setting_is_never_answered_from_an_old_row(tmp_path):
    def experiment(settings):
        return {"used": settings.training.epochs}

    longer = replace(SHORT, training=replace(SHORT.training, epochs=99))
    run = Run("cpu", tmp_path, "cpu")
    run.rows("rows", experiment, [{"settings": SHORT}])
    assert run.rows("rows", experiment, [{"settings": longer}]).used.tolist() == [99]
