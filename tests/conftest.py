import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from crid_afri.core.downloads import MIRROR_VARIABLE

settings.register_profile("seeded", derandomize=True, deadline=None)
settings.load_profile("seeded")


@pytest.fixture
def mirror(monkeypatch):
    """For tests on the real public data. They skip without a mirror folder, so none reaches GitHub."""
    folder = os.environ.get(MIRROR_VARIABLE)
    if not folder or not Path(folder).is_dir():
        pytest.skip(f"{MIRROR_VARIABLE} is not a folder")
    monkeypatch.setenv(MIRROR_VARIABLE, str(Path(folder).resolve()))


@pytest.fixture
def cli(tmp_path):
    """Run `crid-afri` in the test's own folder."""

    def run(*arguments):
        command = [Path(sys.executable).with_name("crid-afri"), *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")

    return run


@pytest.fixture
def refused(cli):
    """Run `crid-afri`, check that it fails with one line and no traceback, and return that line."""

    def run(*arguments):
        result = cli(*arguments)
        assert result.returncode == 1, result.stderr
        assert "Traceback" not in result.stderr
        line = result.stderr.splitlines()[-1]
        assert line.startswith("error: ")
        return line

    return run
