"""The wheel holds the whole product, and runs outside the checkout."""

import ast
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from configparser import ConfigParser
from importlib.metadata import packages_distributions
from pathlib import Path
from zipfile import ZipFile

import pytest
from typer.testing import CliRunner

from crid_afri.cli.main import app
from crid_afri.core.files import InputError

ROOT = Path(__file__).parent.parent
SHIPPED = {"crid_afri": "crid_afri", "nbs/study": "crid_afri_study", "data/sample": "crid_afri_sample"}
METADATA = ["LICENSE", "MANIFEST.in", "README.md", "pyproject.toml", "settings.ini", "setup.py"]


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    return result.stdout


def build_wheel(source):
    """Build from a copy, by way of the source distribution."""
    for folder in SHIPPED:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in METADATA:
        shutil.copy(ROOT / name, source)
    run(sys.executable, "-m", "build", "--no-isolation", cwd=source)
    return next(source.glob("dist/*.whl"))


def install(wheel, home):
    """A new environment with the wheel. It sees our dependencies, but not our link to the checkout."""
    venv.create(home, symlinks=True)
    packages = next(home.glob("lib/*/site-packages"))
    pip = sys.executable, "-m", "pip", "--python", home / "bin/python"
    run(*pip, "install", "--no-deps", "--no-index", "--no-compile", wheel, cwd=home)
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return home / "bin"


def test_the_wheel_is_whole_and_runs_outside_the_checkout(tmp_path):
    source, work = tmp_path / "source", tmp_path / "work"
    wheel = build_wheel(source)
    expected = {
        f"{package}/{path.relative_to(source / folder).as_posix()}"
        for folder, package in SHIPPED.items()
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    assert {name for name in ZipFile(wheel).namelist() if ".dist-info" not in name} == expected

    scripts = install(wheel, tmp_path / "home")
    work.mkdir()
    for package in SHIPPED.values():
        found = run(scripts / "python", "-c", f"import {package}; print({package}.__file__)", cwd=work)
        assert Path(found).is_relative_to(tmp_path / "home")

    def command(line):
        return run(scripts / "crid-afri", *line.split(), cwd=work)

    (work / "calls.csv").write_text("reference,prediction\nAsk Chibudom to call.,ask chi budom to call\n")
    (work / "names.txt").write_text("Chibudom\n")
    (work / "commands.csv").write_text("text,label\nplay jazz,music\nany rain,weather\n")
    assert "ask Chibudom to call" in command("names repair calls.csv --names names.txt")
    command("audit calls.csv --names names.txt --out report")
    assert "chibudom" in (work / "report/report.html").read_text("utf-8")
    command("intent train commands.csv --encoder none --out model")
    assert "any rain,weather,weather" in command("intent predict model commands.csv")
    command("study afrinames --out run")
    assert list(work.glob("run/results/afrinames*.csv"))


def test_every_imported_library_is_a_requirement():
    settings = ConfigParser()
    settings.read(ROOT / "settings.ini", encoding="utf-8")
    lists = (settings["DEFAULT"][f"{extra}requirements"] for extra in ("", "study_", "synthesis_"))
    required = {re.split("[=><]", line)[0].lower().replace("-", "_") for line in " ".join(lists).split()}
    imported = set()
    for path in ROOT.glob("crid_afri/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.split(".")[0])
    homes = packages_distributions()
    libraries = imported - sys.stdlib_module_names - set(SHIPPED.values())
    assert not {m for m in libraries if required.isdisjoint(d.lower().replace("-", "_") for d in homes[m])}


@pytest.mark.parametrize(
    ("module", "line", "extra"),
    [("papermill", "study", "study"), ("piper", "asr synthesize sentences.csv --out speech", "synthesis")],
)
def test_a_missing_extra_is_named_with_its_install_line(monkeypatch, tmp_path, module, line, extra):
    monkeypatch.chdir(tmp_path)
    Path("sentences.csv").write_text("text\nCall Amara.\n")
    for name in {module, *(name for name in sys.modules if name.startswith(f"{module}."))}:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(InputError, match=rf'pip install "crid_afri\[{extra}\]"'):
        CliRunner().invoke(app, line.split(), catch_exceptions=False)
