"""What both intent classifiers promise, through Python."""

import json
import shutil

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

from crid_afri.core.files import InputError
from crid_afri.intent.classifier import IntentClassifier
from crid_afri.intent.crid import CridClassifier, CridSettings
from crid_afri.intent.elmo import ElmoSize
from crid_afri.intent.networks import from_nbest
from crid_afri.intent.training import Schedule
from crid_afri.intent.workflow import load_model

THINGS = ["the song", "this album", "my list", "that one", "the new record", "it again"]
TEXTS = [f"{verb} {thing}" for verb in ("add", "play", "rate") for thing in THINGS]
HEARD = [f"{verb} {thing}" for verb in ("goose", "jump", "fish") for thing in THINGS]
LABELS = [label for label in ("NA", "007", "None") for _ in THINGS]
TINY = CridSettings(
    ElmoSize(projection=16, cell=32),
    calibration=Schedule(120, 18, 3e-2, decay=True),
    phoneme_hidden=4,
    hidden=24,
    heads=2,
    training=Schedule(60, 18, 5e-3),
)
MODELS = {"encoder": IntentClassifier(), "ngrams": IntentClassifier(None), "crid": CridClassifier(TINY)}


@pytest.fixture(scope="module", params=MODELS)
def fitted(request):
    return clone(MODELS[request.param]).fit(TEXTS, LABELS, paired=HEARD)


@pytest.fixture(scope="module")
def saved(fitted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "model"
    fitted.save(folder)
    return folder


def test_pairs_teach_the_recognisers_errors(fitted):
    assert fitted.predict(TEXTS).tolist() == LABELS
    assert fitted.score(HEARD, LABELS) > 0.85


def test_padding_never_changes_a_prediction(fitted):
    texts = ["play", "add the supercalifragilistic song " * 9, "rate Adébáyọ̀ 5", ""]
    alone = np.concatenate([fitted.predict_proba([text]) for text in texts])
    np.testing.assert_allclose(fitted.predict_proba(texts), alone, atol=1e-5)
    np.testing.assert_allclose(alone.sum(axis=1), 1, atol=1e-6)


def test_nothing_familiar_gives_a_low_confidence(fitted):
    assert fitted.predict_proba(["", "?!", "<unk>", "xqzt blorf", "北京"]).max() < 0.41


def test_no_utterances_give_no_answers(fitted):
    assert fitted.predict([]).tolist() == fitted.predict_proba_nbest([]).tolist() == []


def test_an_nbest_list_recovers_what_its_first_hypothesis_lost(fitted):
    p = fitted.predict_proba_nbest([["", "rate the song"], ["play the song"]])
    assert fitted.classes_[p.argmax(axis=1)].tolist() == ["None", "007"]


def test_a_saved_model_predicts_the_same_in_a_new_process_with_no_hub(
    fitted, saved, cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    texts = [*HEARD, "the one", "my new song"]
    (tmp_path / "in.csv").write_text("\n".join(["text", *texts]))
    rows = [line.split(",") for line in cli("intent", "predict", saved, "in.csv").stdout.splitlines()[1:]]
    assert [intent for _, intent, _ in rows] == fitted.predict(texts).tolist()
    assert [float(row[2]) for row in rows] == pytest.approx(fitted.predict_proba(texts).max(axis=1), abs=1e-4)


def test_loading_restores_the_parameters(fitted, saved):
    assert load_model(saved).get_params() == fitted.get_params()


@pytest.mark.parametrize("file", ["model.json", "weights.safetensors"])
def test_a_truncated_model_is_refused(saved, tmp_path, file):
    copy = shutil.copytree(saved, tmp_path / "copy")
    (copy / file).write_bytes((copy / file).read_bytes()[:-50])
    with pytest.raises(InputError, match="copy"):
        load_model(copy)


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "model.json").write_text(json.dumps({"format_version": 99, "method": "default"}))
    with pytest.raises(InputError, match="format version 99"):
        load_model(tmp_path)


@pytest.mark.parametrize("name", MODELS)
def test_the_seed_alone_decides_the_model(name):
    before = torch.get_rng_state()
    one, same, other = (
        clone(MODELS[name]).set_params(seed=seed).fit(TEXTS, LABELS).predict_proba(HEARD)
        for seed in (1, 1, 2)
    )
    assert np.array_equal(one, same)
    assert not np.array_equal(one, other)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("labels", [[3, 10], [0.5, 2.0], [False, True]])
def test_numeric_labels_come_back_as_given(tmp_path, labels):
    IntentClassifier(None).fit(["play jazz", "any rain"], labels).save(tmp_path)
    predicted = IntentClassifier.load(tmp_path).predict(["play jazz", "any rain"]).tolist()
    assert list(map(repr, predicted)) == list(map(repr, labels))


def test_labelled_asr_text_is_learnt_and_may_bring_an_intent():
    model = IntentClassifier(None).fit(TEXTS, LABELS, labelled=([*HEARD, "stop now"], [*LABELS, "stop"]))
    assert model.predict([*HEARD, "stop now"]).tolist() == [*LABELS, "stop"]


def test_self_training_learns_words_that_only_unlabelled_text_has():
    unlabelled = [f"{said} {heard.split()[0]}" for said, heard in zip(TEXTS, HEARD, strict=True)]
    new = ["goose", "jump", "fish"]
    assert IntentClassifier(None).fit(TEXTS, LABELS).predict_proba(new).max() < 0.5
    model = IntentClassifier(None).fit(TEXTS, LABELS, unlabelled=unlabelled)
    assert model.predict(new).tolist() == ["NA", "007", "None"]
    assert model.predict_proba(new).max(axis=1).min() > 0.8


def test_crid_learns_confusions_from_networks():
    networks = [from_nbest(hypotheses) for hypotheses in zip(TEXTS, HEARD, strict=True)]
    assert CridClassifier(TINY).fit(TEXTS, LABELS, networks=networks).score(HEARD, LABELS) > 0.85


def test_crid_never_uses_the_labels_of_asr_text():
    one, other = (
        CridClassifier(TINY).fit(TEXTS, LABELS, labelled=(HEARD, y)) for y in (LABELS, LABELS[::-1])
    )
    assert np.array_equal(one.predict_proba(HEARD), other.predict_proba(HEARD))


def test_cross_validation_splits_the_pairs_with_their_rows():
    scores = cross_val_score(IntentClassifier(None), TEXTS, LABELS, cv=2, params={"paired": HEARD})
    assert scores.min() > 0.8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": TEXTS, "y": ["a"] * len(TEXTS)}, "at least two intents"),
        ({"X": TEXTS, "y": LABELS[1:]}, "17 entries for 18"),
        ({"X": TEXTS, "y": LABELS, "paired": HEARD[1:]}, "paired has 17"),
        ({"X": ["hi", float("nan")], "y": ["a", "b"]}, r"X\[1\] is nan"),
        ({"X": ["hi", "ho"], "y": ["a", None]}, r"y\[1\] is None"),
        ({"X": ["hi", "ho"], "y": ["a", 1]}, "all strings or all numbers"),
        ({"X": "hi", "y": "ab"}, "list of strings"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        IntentClassifier(None).fit(**arguments)


def test_an_unfitted_model_says_so():
    with pytest.raises(NotFittedError):
        IntentClassifier().predict(["play"])


def test_weights_of_another_model_are_refused(tmp_path):
    IntentClassifier(None).fit(TEXTS, LABELS).save(tmp_path / "three")
    IntentClassifier(None).fit(["play jazz", "any rain"], ["a", "b"]).save(tmp_path / "two")
    shutil.copy(tmp_path / "two/weights.safetensors", tmp_path / "three")
    with pytest.raises(InputError, match="do not match"):
        load_model(tmp_path / "three")
