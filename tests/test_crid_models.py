import json
import shutil
import string
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from scipy.special import expit
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoConfig, AutoModelForMaskedLM, BertTokenizer, RobertaTokenizer

from crid_afri.core import sources
from crid_afri.core.downloads import CACHE_VARIABLE
from crid_afri.core.files import InputError
from crid_afri.core.hardware import seeded
from crid_afri.core.stats import classification_scores, redrawn_scores
from crid_afri.intent.confusions import med_pair
from crid_afri.intent.crid import CridClassifier, CridSettings
from crid_afri.intent.elmo import Elmo, ElmoSize
from crid_afri.intent.elmo_weights import load_weights, stored_size
from crid_afri.intent.masked import MaskedModel
from crid_afri.intent.sdcm import SDCM
from crid_afri.intent.static import StaticVectors
from crid_afri.intent.training import Schedule, train

RELEASED = Path(__file__).with_name("crid_0.1.0")
TEXTS, HEARD, LABELS = ["add it", "play it"], ["at it", "clay it"], ["add", "play"]
BRIEF = CridSettings(ElmoSize(projection=4, cell=4), hidden=4, heads=2, phoneme_hidden=2).brief()


@pytest.mark.parametrize("name", ["table", "characters", "baseline"])
def test_a_model_saved_by_the_first_release_predicts_as_it_did(name):
    expected = json.loads((RELEASED / "probabilities.json").read_text())[name]
    found = CridClassifier.load(RELEASED / name).predict_proba(list(expected))
    np.testing.assert_allclose(found, list(expected.values()), atol=1e-5)


@pytest.mark.parametrize("given", [{"unlabelled": "at it"}, {"labelled": ("at", LABELS)}])
def test_a_bare_string_of_asr_text_is_refused(given):
    with pytest.raises(InputError, match=f"{next(iter(given))} must be a list of strings"):
        CridClassifier(BRIEF).fit(TEXTS, LABELS, **given)


def test_an_intent_that_only_asr_text_has_is_not_learnt():
    model = CridClassifier(BRIEF).fit(TEXTS, LABELS, labelled=(HEARD, ["aardvark", "play"]))
    assert model.classes_.tolist() == LABELS
    assert "clay" in model.words_


@pytest.mark.parametrize("settings", [{"weight": -1}, {"weight": 0, "task_adaptive": False}])
def test_sdcm_refuses_a_loss_that_cannot_train(settings):
    with pytest.raises(InputError, match="λ is"):
        SDCM(Elmo(["<unk>"], BRIEF.elmo), **settings)


def test_a_part_keeps_its_own_learning_rate():
    model = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.Linear(1, 1))
    before = [layer.bias.item() for layer in model]
    schedule = Schedule(1, 1, 0.1, decay=True)
    train(model, lambda rows: model[0].bias.sum() + model[1].bias.sum(), [1], schedule, "", {model[0]: 0.001})
    assert np.subtract(before, [layer.bias.item() for layer in model]) == pytest.approx(
        [0.001, 0.1], rel=1e-3
    )


def test_redrawn_scores_are_the_means_of_scikit_learns():
    rng = np.random.default_rng(0)
    truth, predicted = rng.choice(list("abc"), 30), rng.choice(list("abcd"), (3, 30))
    for name, score in redrawn_scores(truth, predicted).items():
        assert score.mean == pytest.approx(
            np.mean([classification_scores(truth, p)[name] for p in predicted])
        )
        assert score.interval.low < score.mean < score.interval.high


def tiny_elmo(name="lm_weights.hdf5"):
    return sources.TINY_ELMO.fetch(f"test_fixtures/elmo/{name}")


def loaded(weights):
    return load_weights(Elmo(["<unk>"], stored_size(weights)), weights).eval().requires_grad_(False)


def test_the_tiny_elmo_gives_allennlps_outputs_with_its_state_carried(mirror):
    lists = json.loads(tiny_elmo("sentences.json").read_text("utf-8"))
    batches = [[sentence.split() for sentence in batch] for batch in zip(*lists, strict=True)]
    assert len(batches) == 10
    for at, layers in enumerate(loaded(tiny_elmo()).stream(batches)):
        for row, sentence in enumerate(batches[at]):
            with h5py.File(tiny_elmo(f"lm_embeddings_{row}.hdf5")) as file:
                expected = np.concatenate(file[str(at)][...], axis=-1)
            np.testing.assert_allclose(layers[row, : len(sentence), -1], expected, atol=1e-5, rtol=0)


def test_a_loaded_layer_clips_as_tensorflows_cell_does(mirror, tmp_path):
    """The tiny ELMo's own weights are too small to reach either clip."""
    path = shutil.copyfile(tiny_elmo(), tmp_path / "large.hdf5")
    with h5py.File(path, "r+") as file:
        cell = file["RNN_0/RNN/MultiRNNCell/Cell0/LSTMCell"]
        cell["W_P_0"][...] *= 6
        cell["B"][...] += 2
        w, b, projection = (cell[name][...] for name in ("W_0", "B", "W_P_0"))
    inputs = np.random.default_rng(0).normal(size=(12, 16))
    c, h, expected, cells = np.zeros(64), np.zeros(16), [], []
    for x in inputs:
        i, j, f, o = np.split(np.concatenate([x, h]) @ w + b, 4)
        c = (expit(f + 1) * c + expit(i) * np.tanh(j)).clip(-3, 3)
        h = ((expit(o) * np.tanh(c)) @ projection).clip(-3, 3)
        expected.append(h)
        cells.append(c)
    assert np.abs(cells).max() == np.abs(expected).max() == 3
    found = loaded(path).lstms[0](torch.tensor(inputs).float().expand(2, 1, -1, -1))[0, 0]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_crid_starts_from_elmos_file_and_is_saved_without_needing_it(mirror, tmp_path):
    path = shutil.copyfile(tiny_elmo(), tmp_path / "weights.hdf5")
    uncalibrated = replace(BRIEF, calibration=Schedule(0, 2, 0.1)).with_elmo(str(path))
    model = CridClassifier(uncalibrated).fit(TEXTS, LABELS, paired=HEARD)
    assert torch.allclose(model.network_.embed.model([["at", "it"]]), loaded(path)([["at", "it"]]))
    model.save(tmp_path / "model")
    path.unlink()
    assert (CridClassifier.load(tmp_path / "model").predict_proba(HEARD) == model.predict_proba(HEARD)).all()


def test_elmos_file_is_downloaded_once(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tiny_elmo().parent)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/lm_weights.hdf5"
        size = stored_size(url)
    assert size == stored_size(url) == ElmoSize(16, 64, 2, (4, 8, 16, 32, 64), character_width=4)


def test_a_file_that_is_not_elmos_is_named(tmp_path):
    (tmp_path / "text.hdf5").write_text("no")
    h5py.File(tmp_path / "empty.hdf5", "w").close()
    for name in ("text.hdf5", "empty.hdf5", "missing.hdf5"):
        with pytest.raises(InputError, match=f"{name}: cannot be read as ELMo's weights"):
            stored_size(tmp_path / name)


def test_weights_of_another_size_are_refused(mirror):
    with pytest.raises(InputError, match="does not fit this model"):
        load_weights(Elmo(["<unk>"], BRIEF.elmo), tiny_elmo())


@pytest.fixture(scope="module", params=["bert", "distilbert", "roberta"])
def masked(request, tmp_path_factory):
    """A random model whose tokenizer cuts every word into letters."""
    if request.param == "roberta":
        trained = ByteLevelBPETokenizer()
        trained.train_from_iterator([], special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
        tokenizer = RobertaTokenizer(trained.get_vocab(), merges=[], model_max_length=30)
    else:
        letters = [start + letter for start in ("", "##") for letter in string.ascii_lowercase]
        pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters]
        tokenizer = BertTokenizer({piece: at for at, piece in enumerate(pieces)})
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 8}
    config = AutoConfig.for_model(
        request.param, vocab_size=len(tokenizer), max_position_embeddings=32, **sizes
    )
    folder = tmp_path_factory.mktemp(request.param)
    with seeded(0):
        AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return MaskedModel(str(folder))


def test_a_word_is_the_mean_of_its_pieces_whatever_its_neighbours(masked):
    ids = masked.tokenizer(f"add {masked.tokenizer.unk_token} it", return_tensors="pt").input_ids
    top = masked.model.base_model(input_ids=ids).last_hidden_state[0]
    layers = masked([["add", "<unk>", "it"], ["play", "the", "new", "song"]])
    space = int(masked.model.config.model_type == "roberta")  # its pieces include the space before a word
    by_hand = [top[1:4], top[4 : 5 + space], top[5 + space : -1]]
    assert layers.shape == (2, 4, 3, 8)
    assert torch.allclose(layers[0, :3, -1], torch.stack([part.mean(0) for part in by_hand]), atol=1e-5)


def test_a_sentence_too_long_for_a_masked_model_is_refused(masked):
    with pytest.raises(InputError, match="longer than the model's"):
        masked([["playlist"] * 5])


def test_sdcm_trains_a_masked_model(masked):
    with seeded(0):
        losses = SDCM(masked).calibrate([med_pair("a", "b")], Schedule(30, 1, 0.05))
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize(
    ("kind", "name", "content"),
    [
        ("glove", "v.txt", b"add 1 2\nplay 3 6\n"),
        ("fasttext", "v.vec", b"2 2\nadd 1 2\nplay 3 6\n"),
        (
            "word2vec",
            "v.bin",
            b"2 2\nadd %b\nplay %b\n" % tuple(np.float32(v).tobytes() for v in ([1, 2], [3, 6])),
        ),
    ],
    ids=["glove", "fasttext", "word2vec"],
)
def test_static_vectors_are_read_and_standardised(tmp_path, kind, name, content):
    (tmp_path / name).write_bytes(content)
    found = StaticVectors(tmp_path / name, kind)([["play", "zebra"], ["add"]])
    np.testing.assert_allclose(found, [[[1, 1], [0, 0]], [[-1, -1], [0, 0]]], atol=1e-2)
    (tmp_path / name).write_bytes(content[:-5])
    with pytest.raises(InputError, match=f"{name}: cannot be read as {kind}"):
        StaticVectors(tmp_path / name, kind)
