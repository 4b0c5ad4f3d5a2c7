"""A model that is damaged, unreachable or carries code gives one line, and runs nothing."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModel, BertConfig, BertModel, BertTokenizer

from crid_afri.core.files import InputError
from crid_afri.core.pretrained import load_pretrained
from crid_afri.intent.bert import PlainBert
from crid_afri.intent.classifier import IntentClassifier

PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "play", "rain"]


@pytest.fixture
def model(tmp_path):
    folder = tmp_path / "model"
    sizes = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1}
    BertModel(BertConfig(vocab_size=len(PIECES), **sizes)).save_pretrained(folder)
    BertTokenizer({piece: at for at, piece in enumerate(PIECES)}).save_pretrained(folder)
    return folder


def pickled(folder, weights=None):
    torch.save(weights or load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    return folder / "pytorch_model.bin"


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def refusal(folder):
    with pytest.raises(InputError, match=r"^model '.*' cannot be loaded: .+$") as raised:
        load_pretrained(AutoModel, str(folder))
    return str(raised.value)


@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize("name", ["model.safetensors", "pytorch_model.bin", "config.json", "tokenizer.json"])
def test_a_truncated_file_is_refused(model, name, share):
    path = pickled(model) if name.endswith(".bin") else model / name
    assert load_pretrained(AutoModel, str(model))[1].config.hidden_size == 4
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert str(model) in refusal(model)


def test_a_missing_vocabulary_is_refused(model):
    (model / "tokenizer.json").unlink()
    assert "no vocabulary" in refusal(model)


def test_weights_of_another_size_are_refused(model):
    edit(model / "config.json", hidden_size=8)
    assert str(model) in refusal(model)


def test_code_in_a_pickled_checkpoint_is_not_run(model, tmp_path):
    class LeavesAMark:
        def __reduce__(self):
            return Path.touch, (tmp_path / "mark",)

    pickled(model, {"weight": LeavesAMark()})
    assert "holds code" in refusal(model)
    assert not (tmp_path / "mark").exists()


def test_a_configuration_cannot_choose_the_attention_kernel(model):
    edit(model / "config.json", attn_implementation="its_own")
    assert load_pretrained(AutoModel, str(model))[1].config._attn_implementation == "sdpa"


def test_code_that_a_configuration_names_is_not_run(model, tmp_path):
    IntentClassifier(str(model), noise=False).fit(["play", "rain"], [0, 1]).save(tmp_path / "intent")
    custom = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    for folder in (model, tmp_path / "intent"):
        (folder / "own.py").write_text(f"open({str(tmp_path / 'mark')!r}, 'w')")
    edit(model / "config.json", **custom)
    assert "custom code" in refusal(model)

    saved = tmp_path / "intent/model.json"
    edit(saved, encoder=json.loads(saved.read_text())["encoder"] | {"config": custom})
    with pytest.raises(InputError, match="damaged"):
        IntentClassifier.load(tmp_path / "intent")
    assert not (tmp_path / "mark").exists()


@pytest.mark.parametrize(("activation", "plain"), [("gelu", True), ("relu", False)])
def test_a_saved_encoder_of_any_design_predicts_as_it_did(model, tmp_path, activation, plain):
    edit(model / "config.json", hidden_act=activation)
    fitted = IntentClassifier(str(model), noise=False).fit(["play", "rain"], [0, 1])
    fitted.save(tmp_path / "intent")
    loaded, texts = IntentClassifier.load(tmp_path / "intent"), ["play rain play", "rain", "", "rain"]
    assert isinstance(loaded.encoder_.encoder, PlainBert) == plain
    assert loaded.predict_proba(texts) == pytest.approx(fitted.predict_proba(texts), abs=1e-5)


class EmptyHub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_error(404)

    do_GET = do_HEAD


def test_a_model_that_cannot_be_downloaded_gives_one_line(refused, tmp_path, monkeypatch):
    (tmp_path / "labelled.csv").write_text("text,label\nplay,a\nrain,b\n")
    with HTTPServer(("127.0.0.1", 0), EmptyHub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        line = refused("intent", "train", "labelled.csv", "--out", "out", "--encoder", "nobody/nothing")
        hub.shutdown()
    assert "model 'nobody/nothing' cannot be loaded" in line
    assert not (tmp_path / "out").exists()
