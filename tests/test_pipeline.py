from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from crid_afri.asr.manifests import read_manifest
from crid_afri.asr.transcribe import Transcript
from crid_afri.core.files import InputError
from crid_afri.core.sample import sample_file
from crid_afri.intent.classifier import IntentClassifier
from crid_afri.intent.crid import SCHEDULES, SHORT, CridClassifier
from crid_afri.intent.workflow import read_training
from crid_afri.pipeline import Pipeline, Understood

TINY = "openai/whisper-tiny"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("intent") / "model"
    training = read_training(sample_file("train.csv"), sample_file("train_asr.csv"))
    IntentClassifier(encoder=None).fit(**training).save(folder)
    return folder


@pytest.fixture(scope="module")
def clips():
    return read_manifest(sample_file("clips/manifest.csv")).clips


@pytest.fixture(scope="module")
def pipeline(saved):
    return Pipeline(saved, TINY)


def test_silence_has_no_intent_and_a_bad_clip_costs_only_its_own_result(pipeline, clips, tmp_path):
    lost, silent, spoken = pipeline.understand([tmp_path / "lost.wav", np.zeros(16_000), clips[0].audio])
    assert "lost.wav" in lost.error and lost.intent is None
    assert silent == Understood("")
    assert spoken.text and spoken.error is None and 0 < spoken.confidence <= 1
    assert pipeline.understand([np.zeros(16_000)]) == [silent]
    assert pipeline.understand([]) == []


def test_the_intent_is_read_from_the_whole_nbest_list(pipeline, monkeypatch):
    nbest = ("Play Amara.", *(f"Pay Amara {sum} dollars." for sum in ("ten", "five", "two", "six")))
    transcripts = [Transcript(nbest[0], nbest[:1]), Transcript(nbest[0], nbest)]
    monkeypatch.setattr(pipeline.transcriber, "transcribe", lambda _: transcripts)
    assert [result.intent for result in pipeline.understand(["a", "b"])] == ["play", "pay"]


def test_an_overlong_transcript_is_kept_and_costs_only_its_own_intent(pipeline, monkeypatch):
    texts = "Call Amara. " * 1000, "Call Amara."
    monkeypatch.setattr(pipeline.transcriber, "transcribe", lambda _: [Transcript(t, (t,)) for t in texts])
    lecture, command = pipeline.understand(["a", "b"])
    assert (lecture.text, lecture.intent) == (texts[0], None) and "too many" in lecture.error
    assert command.intent == "call"


def test_a_saved_crid_model_serves_too(clips, tmp_path):
    brief = replace(
        SHORT, **{name: replace(getattr(SHORT, name), epochs=1, min_steps=0) for name in SCHEDULES}
    )
    model = CridClassifier(brief).fit(["call ada", "pay ada"], [1, 2], paired=["coal ada", "play ada"])
    model.save(tmp_path / "crid")
    (result,) = Pipeline(tmp_path / "crid", TINY, nbest=2).understand([clips[0].audio])
    assert result.intent in (1, 2) and result.confidence >= 0.5


def test_an_unusable_classifier_is_refused_before_the_recogniser_loads(tmp_path):
    with pytest.raises(InputError, match="is not a saved intent model"):
        Pipeline(tmp_path, tmp_path / "no_recogniser")
    with pytest.raises(NotFittedError):
        Pipeline(IntentClassifier(), tmp_path / "no_recogniser")


def test_the_command_keeps_every_row_and_fails_for_a_bad_clip(refused, saved, tmp_path):
    manifest = pd.read_csv(sample_file("clips/manifest.csv"))
    manifest["audio"] = [sample_file("clips") / name for name in manifest["audio"]]
    manifest = pd.concat([manifest[:1].assign(audio="broken.wav"), manifest])
    manifest.to_csv(tmp_path / "clips.csv", index=False)
    (tmp_path / "broken.wav").write_text("not audio")
    options = ["--intent", saved, "--model", TINY, "--names", sample_file("names.txt"), "--out", "out.csv"]

    line = refused("understand", "clips.csv", *options)
    assert "row 2" in line and "broken.wav" in line
    table = pd.read_csv(tmp_path / "out.csv", keep_default_na=False)
    assert list(table) == [*manifest, "prediction", "names_heard", "intent", "confidence", "error"]
    assert table["error"].astype(bool).tolist() == [True] + [False] * (len(manifest) - 1)
    assert table["intent"][0] == table["confidence"][0] == ""
    assert (table["intent"] == table["label"]).sum() >= 3
    assert any(row.names_heard and row.names_heard in row.text for row in table.itertuples())


def test_the_command_checks_its_inputs_first(refused, saved, clips, tmp_path):
    assert "is not a saved intent model" in refused("understand", clips[0].audio, "--intent", "nowhere")
    over_model = ["--intent", saved, "--out", saved / "model.json"]
    assert "is also an input" in refused("understand", clips[0].audio, *over_model)
    (tmp_path / "labelled.csv").write_text(f"audio,intent\n{clips[0].audio},call\n")
    assert "already has a column 'intent'" in refused("understand", "labelled.csv", "--intent", saved)
