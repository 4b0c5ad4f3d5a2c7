import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from crid_afri.core import datasets
from crid_afri.core.downloads import CACHE_VARIABLE, MIRROR_VARIABLE, Source
from crid_afri.core.files import InputError

SOURCE = Source("owner/repo", "c0ffee", f"{hashlib.sha256(b'Amara').hexdigest()} lists/my names.txt")


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The one file of SOURCE, on a loopback server that stands in for GitHub."""
    file = tmp_path / "site/owner/repo/c0ffee/lists/my names.txt"
    file.parent.mkdir(parents=True)
    file.write_bytes(b"Amara")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv(MIRROR_VARIABLE, f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield file
        server.shutdown()


def test_a_file_is_downloaded_once(served):
    assert SOURCE.fetch("lists/my names.txt").read_bytes() == b"Amara"
    served.unlink()
    assert SOURCE.fetch("lists/my names.txt").read_bytes() == b"Amara"


def test_a_damaged_copy_is_replaced(served):
    SOURCE.fetch("lists/my names.txt").write_bytes(b"Ama")
    assert SOURCE.fetch("lists/my names.txt").read_bytes() == b"Amara"


def test_a_wrong_hash_is_refused_and_not_kept(served, tmp_path):
    served.write_bytes(b"Tamara")
    with pytest.raises(InputError, match="hash"):
        SOURCE.fetch("lists/my names.txt")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_failure_names_the_url_and_the_variable(served):
    served.unlink()
    with pytest.raises(InputError, match=rf"http://127\.0\.0\.1:\d+/owner/repo/c0ffee/.*{MIRROR_VARIABLE}"):
        SOURCE.fetch("lists/my names.txt")


@pytest.mark.parametrize(
    ("name", "sizes"),
    [("snips", [13084, 700, 700]), ("atis", [3867, 967, 800]), ("trec6", [4361, 1091, 500])],
)
def test_intent_data_is_whole(mirror, name, sizes):
    assert [len(datasets.intent_data(name, split)) for split in ("train", "valid", "test")] == sizes


def test_nearly_every_snips_utterance_finds_its_nbest_list(mirror):
    assert sum(len(hypotheses) > 1 for hypotheses in datasets.snips_nbest("valid")) >= 690
