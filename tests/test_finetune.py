import json
import math
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCTC, GenerationConfig, pipeline

from crid_afri.asr import batches, loop
from crid_afri.asr import finetune as finetuning
from crid_afri.asr.batches import MAX_SAMPLES, Example, check_clips, plan, read_row
from crid_afri.asr.ctc_task import CtcTask
from crid_afri.asr.finetune import finetune, prepare, read_record
from crid_afri.asr.manifests import Clip, read_manifest
from crid_afri.asr.recipe import Recipe, paper_recipe, rate_factor
from crid_afri.asr.task import Unfit
from crid_afri.asr.toys import toy_ctc, toy_manifest, toy_speech, toy_whisper
from crid_afri.asr.whisper_task import IGNORED, WhisperTask, teacher_forcing
from crid_afri.asr.window import CUT_WINDOW
from crid_afri.core.files import InputError

TEXTS = ["Call Ada.", "Ring Dara now.", "Is Amara in?", "Ask Tendai."]
QUICK = Recipe(epochs=2, batch_size=4, learning_rate=1e-3, precision="fp32")
KINDS = ["whisper", "wav2vec2", "hubert", "wavlm"]
BIN = Path(sys.executable).parent


@pytest.fixture(scope="module")
def toys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toys")
    made = {kind: toy_ctc(folder / kind, kind) for kind in KINDS[1:]}
    made |= {"whisper": toy_whisper(folder / "whisper"), "headless": toy_ctc(folder / "bare", head=False)}
    return {kind: str(path) for kind, path in made.items()}


@pytest.fixture(scope="module")
def whisper(toys):
    return WhisperTask(toys["whisper"])


@pytest.fixture
def manifest(tmp_path):
    return toy_manifest(tmp_path / "speech", TEXTS)


def weights(folder):
    return load_file(Path(folder, "model.safetensors"))


def changed(before, after):
    old, new = weights(before), weights(after)
    assert old.keys() == new.keys()
    return {name for name in old if not torch.equal(old[name], new[name])}


def config(folder):
    return json.loads(Path(folder, "config.json").read_text())


def variant(model, folder, **settings):
    shutil.copytree(model, folder)
    (folder / "config.json").write_text(json.dumps(config(folder) | settings))
    return str(folder)


def imagined(seconds, name="clip", labels=(1, 2, 3), shortest=1):
    return [
        Example(Clip(Path(f"{name}{at}"), name, ""), labels, round(16000 * length), shortest)
        for at, length in enumerate(seconds)
    ]


def takes(steps):
    return [take for step in steps for row in step.rows for take in row]


# Whisper


def test_whisper_labels_have_one_start_and_an_unmasked_end(whisper):
    tokenizer, labels = whisper.tokenizer, [whisper.labels(text) for text in TEXTS]
    assert tokenizer.pad_token_id == tokenizer.eos_token_id
    inputs, targets = teacher_forcing(whisper.prefix, labels, tokenizer.eos_token_id)
    for text, read, predicted in zip(TEXTS, inputs, targets, strict=True):
        prefix = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"
        assert tokenizer.decode(read).replace("<|endoftext|>", "") == f"{prefix} {text}"
        assert tokenizer.decode(predicted[predicted != IGNORED]) == f" {text}<|endoftext|>"
    scored = (targets[:, :-1] != IGNORED) & (inputs[:, 1:] != tokenizer.eos_token_id)
    assert torch.equal(targets[:, :-1][scored], inputs[:, 1:][scored])


def test_an_english_only_whisper_gets_no_language_token(toys, tmp_path):
    folder = variant(toys["whisper"], tmp_path / "en")
    model = WhisperTask(folder).model
    model.resize_token_embeddings(51864)
    model.generation_config = GenerationConfig(is_multilingual=False)
    model.save_pretrained(folder)
    assert WhisperTask(folder).prefix == (50258, 50363)


def test_a_cut_window_checkpoint_learns_and_works_in_plain_transformers(toys, tmp_path, monkeypatch):
    monkeypatch.setattr(finetuning, "CUT_WINDOW_CLIPS", 1)
    monkeypatch.setattr(finetuning, "CUT_WINDOW_STEPS", 50)
    manifest = toy_manifest(tmp_path / "speech", ["Call Ada."])
    recipe = Recipe(epochs=50, batch_size=1, learning_rate=2e-2, freeze=0, blend=1)
    out = finetune(manifest, toys["whisper"], tmp_path / "out", recipe)
    generation = GenerationConfig.from_pretrained(out)
    assert (generation.language, generation.task, config(out)[CUT_WINDOW]) == ("en", "transcribe", True)
    recogniser = pipeline("automatic-speech-recognition", str(out), device="cpu")
    assert recogniser(toy_speech("Call Ada."), generate_kwargs={"num_beams": 1})["text"] == " Call Ada."


@pytest.mark.parametrize(
    ("marked", "cut", "expected"), [(False, True, False), (True, True, True), (True, False, False)]
)
def test_a_short_run_does_not_earn_the_cut_window_mark(toys, manifest, tmp_path, marked, cut, expected):
    start = variant(toys["whisper"], tmp_path / "start", **{CUT_WINDOW: marked})
    out = finetune(manifest, start, tmp_path / "out", Recipe(epochs=0.25, batch_size=1, cut_window=cut))
    assert config(out)[CUT_WINDOW] is expected


def test_half_precision_checkpoints_train_in_fp32_and_autocast_works(toys, manifest, tmp_path):
    start = variant(toys["whisper"], tmp_path / "half", dtype="float16")
    out = finetune(manifest, start, tmp_path / "out", replace(QUICK, epochs=1, precision="bf16"))
    assert {tensor.dtype for tensor in weights(out).values()} == {torch.float32}
    assert read_record(out)["losses"][0] == pytest.approx(math.log(51865), rel=0.15)


# CTC


@pytest.mark.parametrize("kind", KINDS[1:])
def test_ctc_scores_ignore_padding_and_equal_the_stock_model(toys, kind):
    task, waves = CtcTask(toys[kind]).eval(), [toy_speech(text) for text in TEXTS]
    logits, frames = task.logits(waves)
    for wave, ours, length in zip(waves, logits, frames, strict=True):
        alone = task.model(**task.extractor(wave, sampling_rate=16000, return_tensors="pt")).logits[0]
        torch.testing.assert_close(ours[:length], alone)


def test_ctc_labels_follow_the_vocabulary_and_are_never_unknown(toys):
    capitals, new = CtcTask(toys["wav2vec2"]), CtcTask(toys["headless"], ["Ọlá"])
    text = "Ng’ang’a, Ọlá & Ɗanjuma: 21!"
    for task, expected in [
        (capitals, "NG'ANG'A OLA DANJUMA TWENTY ONE"),
        (new, "ng'ang'a ọlá danjuma twenty one"),
    ]:
        assert task.tokenizer.decode(task.labels(text), group_tokens=False) == expected
    assert capitals.respelt == Counter("ọáɗ")
    for unfit, cause in [("ሰላም", "vocabulary lacks"), ("a <unk>", "vocabulary lacks"), ("?!", "no letters")]:
        with pytest.raises(Unfit, match=cause):
            capitals.labels(unfit)


def test_the_shortest_clip_for_a_ctc_target_is_exact_and_below_the_mask_length(toys):
    task = CtcTask(toys["wav2vec2"]).train()
    labels = task.labels("anna")
    wave = toy_speech("anna")[: task.shortest(labels)]
    assert task.logits([wave])[1].item() == 5 < task.model.config.mask_time_length
    assert task([wave], [labels], False).isfinite()
    assert task([wave[:-1]], [labels], False).isinf()


def test_a_checkpoint_without_its_mask_vector_gets_zeros(toys, tmp_path):
    folder = variant(toys["wav2vec2"], tmp_path / "start")
    kept = {name: tensor.clone() for name, tensor in weights(folder).items() if "masked_spec" not in name}
    save_file(kept, Path(folder, "model.safetensors"), {"format": "pt"})
    assert not CtcTask(folder).model.base_model.masked_spec_embed.any()


def test_a_checkpoint_with_no_head_learns_to_spell(toys, tmp_path):
    manifest = toy_manifest(tmp_path / "speech", ["Ada", "Dara", "Rama", "Mara", "Adam", "Amar", "Arda"])
    recipe = Recipe(epochs=170, learning_rate=1e-2, perturb=False)
    out = finetune(manifest, toys["headless"], tmp_path / "out", recipe)
    assert read_record(out)["all_blank"] is False
    recogniser = pipeline("automatic-speech-recognition", str(out), device="cpu")
    assert recogniser(toy_speech("dara"))["text"] == "dara"


def test_all_blank_output_is_flagged(toys, manifest, tmp_path, caplog):
    start = variant(toys["wav2vec2"], tmp_path / "start")
    model = AutoModelForCTC.from_pretrained(toys["wav2vec2"])
    model.lm_head.bias.data[0] = 20
    model.save_pretrained(start)
    assert read_record(finetune(manifest, start, tmp_path / "out", QUICK))["all_blank"] is True
    assert "only blanks" in caplog.text


# Both families


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("change", [{}, {"freeze": 0}, {"lora": 2}])
def test_every_unfrozen_weight_gets_a_gradient(toys, kind, change):
    """Torch's distributed training fails on one that does not."""
    task, _, _ = prepare(toys[kind], Recipe(**change))
    task.train()([toy_speech("ada")], [task.labels("ada")], False).backward()
    assert [name for name, w in task.named_parameters() if w.requires_grad and w.grad is None] == []


@pytest.mark.parametrize("kind", KINDS)
def test_lora_is_merged_into_an_ordinary_folder(toys, manifest, tmp_path, kind):
    out = finetune(manifest, toys[kind], tmp_path / "out", replace(QUICK, lora=2))
    moved = changed(toys[kind], out) - {"lm_head.weight", "lm_head.bias"}
    assert moved and all(".layers." in name and name.endswith(".weight") for name in moved)
    assert not list(out.glob("adapter*"))


@pytest.mark.parametrize("kind", ["whisper", "wav2vec2"])
def test_the_default_freezes_the_lower_layers_and_the_paper_does_not(toys, manifest, tmp_path, kind):
    default = changed(toys[kind], finetune(manifest, toys[kind], tmp_path / "default", QUICK))
    assert any("coder.layers.1." in name for name in default)
    assert not any(part in name for name in default for part in ("encoder.layers.0.", "conv", "embed_tokens"))
    recipe = replace(paper_recipe(finetuning.model_family(toys[kind])), epochs=0.5, batch_size=2)
    paper = changed(toys[kind], finetune(manifest, toys[kind], tmp_path / "paper", recipe))
    assert any("encoder.layers.0." in name for name in paper)


@pytest.mark.parametrize("lora", [0, 2])
def test_blending_keeps_its_share_of_the_change(toys, manifest, tmp_path, lora):
    start = weights(toys["hubert"])
    whole, part = (
        weights(finetune(manifest, toys["hubert"], tmp_path / str(x), replace(QUICK, lora=lora, blend=x)))
        for x in (1, 0.25)
    )
    assert (whole["lm_head.weight"] - start["lm_head.weight"]).abs().max() > 1e-3
    torch.testing.assert_close(part, {name: start[name].lerp(whole[name], 0.25) for name in start})


def test_the_paper_recipe_and_its_schedule():
    whisper, ctc = paper_recipe("whisper"), paper_recipe("ctc")
    assert (whisper.learning_rate, ctc.learning_rate) == (2.5e-4, 1e-4)
    assert (whisper.batch_size, whisper.epochs, whisper.precision) == (16, 10, "fp16")
    steps = plan(imagined([5] * 160), [], whisper, joinable_labels=400)
    assert len(steps) == 100 and all(step.full_window and len(step.rows) == 16 for step in steps)
    factors = np.array([rate_factor(step, 100, whisper.warmup) for step in range(101)])
    np.testing.assert_allclose(factors, np.interp(range(101), [-1, 9, 100], [0, 1, 0]))


@pytest.mark.parametrize(
    "bad",
    [
        {"epochs": math.nan},
        {"batch_size": 0},
        {"learning_rate": 0},
        {"freeze": 2},
        {"lora": -1},
        {"blend": 0},
        {"real_share": 1},
        {"precision": "int8"},
        {"seed": -1},
    ],
)
def test_bad_settings_are_refused(bad):
    with pytest.raises(InputError, match="must be"):
        Recipe(**bad)


# Batches


def test_a_plan_sees_every_clip_each_epoch_and_mixes_real_speech_in():
    own, real = imagined(np.linspace(1, 12, 400)), imagined(np.linspace(2, 9, 50), "real")
    steps = plan(own, real, Recipe(epochs=2), joinable_labels=400)
    seen = Counter(take.example.clip.audio.name for take in takes(steps))
    assert {seen[f"clip{at}"] for at in range(400)} == {2}
    assert {seen[f"real{at}"] for at in range(50)} == {4}
    assert {len(takes([step])) for step in steps} == {8}
    assert 0 < sum(step.full_window for step in steps) < len(steps) / 5
    assert steps == plan(own, real, Recipe(epochs=2), 400) != plan(own, real, Recipe(epochs=2, seed=1), 400)


@pytest.mark.parametrize(("clips", "steps"), [(8, 10), (400, 200), (2400, 300)])
def test_a_small_manifest_gets_more_epochs_by_default(clips, steps):
    assert len(plan(imagined([3] * clips), [], Recipe())) == steps


def test_a_few_real_clips_are_not_repeated_without_end():
    steps = plan(imagined([3] * 797), imagined([3], "real"), Recipe(epochs=1))
    assert sum(take.example.clip.text == "real" for take in takes(steps)) == batches.MAX_REAL_REPEATS


def test_perturbing_and_joining_keep_within_the_limits():
    examples = imagined([29.9, 15, 14, 7] * 40) + imagined([1] * 80, labels=(1,) * 150, shortest=15900)
    steps = plan(examples, [], Recipe(epochs=8), joinable_labels=443)
    rows = [row for step in steps for row in step.rows]
    assert max(map(len, rows)) > 1
    assert max(sum(take.samples for take in row) for row in rows) == MAX_SAMPLES
    assert max(sum(len(take.example.labels) for take in row) for row in rows) <= 443
    assert all(take.samples >= take.example.shortest for take in takes(steps))


def test_a_joined_row_has_its_clips_and_texts_in_order(whisper, manifest):
    examples, _ = check_clips(read_manifest(manifest).clips, whisper)
    wave, labels = read_row([batches.Take(one, one.samples) for one in examples[:2]], None)
    assert whisper.tokenizer.decode(labels) == " Call Ada. Ring Dara now."
    np.testing.assert_allclose(wave, toy_speech(TEXTS[0] + TEXTS[1]), atol=1e-4)


def test_audio_is_read_as_needed(toys, manifest, monkeypatch):
    task, recipe, _ = prepare(toys["wav2vec2"], Recipe(epochs=10, batch_size=1))
    steps = plan(check_clips(read_manifest(manifest).clips, task)[0], [], recipe)
    read, ahead = [], []
    monkeypatch.setattr(loop, "read_row", lambda *row: read.append(1) or read_row(*row))
    task.register_forward_pre_hook(lambda *_: ahead.append(len(read) - len(ahead)))
    loop.train(task, steps, recipe)
    assert len(ahead) == 40 and max(ahead) <= loop.STEPS_AHEAD + 1


# Bad input


def rewrite(manifest, row, text):
    lines = manifest.read_text().splitlines()
    lines[row + 1] = f"{row}.wav,{text}"
    manifest.write_text("\n".join(lines))


FAULTS = {
    "over the 30 s": lambda m: soundfile.write(m.with_name("2.wav"), toy_speech("a" * 376), 16000),
    "over Whisper's 448": lambda m: rewrite(m, 2, "word " * 444),
    "control tokens": lambda m: rewrite(m, 2, "call <|endoftext|>"),
    "no such file": lambda m: m.with_name("2.wav").unlink(),
    "not readable": lambda m: m.with_name("2.wav").write_text("not audio"),
    "is silent": lambda m: soundfile.write(m.with_name("2.wav"), np.zeros(16000), 16000),
    "its text needs": lambda m: rewrite(m, 2, "a long text " * 20),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_an_unfit_clip_is_named_before_training(toys, manifest, tmp_path, monkeypatch, cause):
    monkeypatch.setattr(finetuning, "train", lambda *_: pytest.fail("training started"))
    FAULTS[cause](manifest)
    model = toys["wav2vec2" if cause == "its text needs" else "whisper"]
    with pytest.raises(InputError, match=rf"1 of 4 .*manifest.csv, row 4: 2.wav: .*{cause}"):
        finetune(manifest, model, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_longest_label_and_clip_train(whisper):
    labels = whisper.labels(("word " * 443).strip())
    assert whisper([toy_speech("a" * 375)], [labels], False).isfinite()


def test_skipped_clips_are_counted_and_recorded(toys, manifest, tmp_path, caplog):
    real = toy_manifest(tmp_path / "real", ["good day", "ሰላም"])
    manifest.with_name("2.wav").unlink()
    record = read_record(finetune(manifest, toys["hubert"], tmp_path / "out", QUICK, real, skip_unfit=True))
    assert (record["clips"], record["real_clips"], len(record["left_out"])) == (3, 1, 2)
    assert "1 of 4 clip(s)" in caplog.text and "1 of 2 clip(s)" in caplog.text


def test_real_speech_has_its_own_audio_root(toys, manifest, tmp_path):
    real = tmp_path / "real.csv"
    real.write_text("audio_paths,transcript\n/elsewhere/0.wav,Call Ada.\n")
    with pytest.raises(InputError, match="with --real-root"):
        finetune(manifest, toys["hubert"], tmp_path / "out", QUICK, real)
    out = finetune(manifest, toys["hubert"], tmp_path / "out", QUICK, real, real_root=manifest.parent)
    assert read_record(out)["real_clips"] == 1


def test_rows_marked_for_testing_are_not_trained_on(manifest, caplog):
    splits = ["split", "train", "test", "Train", "valid"]
    manifest.write_text("\n".join(map(",".join, zip(manifest.read_text().splitlines(), splits, strict=True))))
    assert [clip.text for clip in finetuning.training_clips(manifest)] == TEXTS[::2]
    assert "leaving out 2 row(s)" in caplog.text


@pytest.mark.parametrize("part", ["loss", "gradient"])
def test_a_non_finite_step_stops_training_and_names_the_batch(toys, manifest, part):
    task, recipe, _ = prepare(toys["wav2vec2"], QUICK)
    if part == "loss":
        task.model.lm_head.bias.data[0] = math.nan
    else:
        task.model.lm_head.bias.register_hook(lambda gradient: gradient * math.inf)
    steps = plan(check_clips(read_manifest(manifest).clips, task)[0], [], recipe)
    with pytest.raises(InputError, match=rf"step 1: the {part} is .* 3.wav \(.*manifest.csv, row 5\)"):
        loop.train(task, steps, recipe)


def test_a_model_of_another_kind_is_refused(manifest, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(InputError, match="is a bert"):
        finetune(manifest, tmp_path, tmp_path / "out")
    with pytest.raises(InputError, match="no such folder"):
        finetune(manifest, tmp_path / "nothing", tmp_path / "out")


def test_only_our_own_output_is_replaced(toys, manifest, tmp_path, caplog):
    model, out = toys["wav2vec2"], tmp_path / "out"
    for target, cause in [(manifest.parent, "did not write"), (toys["hubert"], "did not write")]:
        with pytest.raises(InputError, match=cause):
            finetune(manifest, model, target, QUICK)
    written = (finetune(manifest, model, out, QUICK) / "model.safetensors").stat().st_mtime_ns
    assert (finetune(manifest, model, out, QUICK) / "model.safetensors").stat().st_mtime_ns == written
    assert len(read_record(finetune(manifest, model, out, replace(QUICK, epochs=3)))["losses"]) == 3
    assert caplog.text.count("will replace") == 1
    with pytest.raises(InputError, match="is the model to start from"):
        finetune(manifest, out, out, QUICK)
    (out / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        finetune(manifest, model, out, QUICK)
    assert (out / "notes.txt").read_text() == "mine"


def test_audio_edited_in_place_is_a_new_run(toys, manifest, tmp_path):
    before = read_record(finetune(manifest, toys["hubert"], tmp_path / "out", QUICK))["losses"]
    soundfile.write(manifest.with_name("0.wav"), toy_speech(TEXTS[0][::-1]), 16000)
    assert read_record(finetune(manifest, toys["hubert"], tmp_path / "out", QUICK))["losses"] != before


def test_a_file_in_the_checkpoints_place_is_left_alone(toys, manifest, tmp_path):
    (tmp_path / "out.checkpoint").write_text("mine")
    with pytest.raises(InputError, match="not a readable checkpoint"):
        finetune(manifest, toys["wav2vec2"], tmp_path / "out", QUICK, save_minutes=0)
    assert (tmp_path / "out.checkpoint").read_text() == "mine"


# Resuming, and several processes


def test_an_interrupted_whisper_lora_run_resumes_exactly(toys, manifest, tmp_path, monkeypatch):
    arguments, recipe = (manifest, toys["whisper"]), replace(QUICK, epochs=4, lora=2)
    whole = finetune(*arguments, tmp_path / "whole", recipe)

    def interrupt(step, *rest):
        if step == 2:
            raise KeyboardInterrupt
        return rate_factor(step, *rest)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(loop, "rate_factor", interrupt)
        finetune(*arguments, tmp_path / "out", recipe, save_minutes=0)
    with pytest.raises(InputError, match="another model, data or recipe"):
        finetune(*arguments, tmp_path / "out", replace(recipe, seed=1))
    assert not changed(whole, finetune(*arguments, tmp_path / "out", recipe, device="cpu"))


def test_a_killed_command_resumes_to_the_same_weights(toys, manifest, tmp_path, caplog):
    model, out, checkpoint = toys["wav2vec2"], tmp_path / "out", tmp_path / "out.checkpoint"
    options = ["--epochs", "100", "--batch-size", "4", "--save-minutes", "0", "--precision", "fp32"]
    options += ["--device", "cpu"]
    command = [BIN / "crid-afri", "asr", "finetune", manifest, "--model", model, "--out", out, *options]
    with subprocess.Popen(command) as process:
        while not checkpoint.exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL and not out.exists()

    caplog.set_level("INFO", "crid_afri")
    recipe = Recipe(epochs=100, batch_size=4, precision="fp32")
    finetune(manifest, model, out, recipe, device="cpu")
    assert "resuming after step" in caplog.text and not checkpoint.exists()
    whole = finetune(manifest, model, tmp_path / "whole", recipe, device="cpu")
    torch.testing.assert_close(weights(out), weights(whole), atol=1e-4, rtol=0)  # thread counts may differ


@pytest.fixture
def steady(toys, tmp_path):
    """A CTC model with no dropout or masking, so that dividing a batch must change nothing."""
    rates = {name: 0.0 for name in config(toys["wav2vec2"]) if name.endswith("dropout")}
    return variant(toys["wav2vec2"], tmp_path / "steady", apply_spec_augment=False, **rates)


def test_pieces_do_not_change_the_result(steady, manifest, tmp_path):
    recipe = replace(QUICK, epochs=5)
    one, three = (finetune(manifest, steady, tmp_path / str(n), recipe, pieces=n) for n in (1, 3))
    assert read_record(three)["losses"] == pytest.approx(read_record(one)["losses"], abs=1e-3)


def test_a_process_with_no_rows_adds_no_gradient(steady, manifest):
    task, recipe, _ = prepare(steady, QUICK)
    step = plan(check_clips(read_manifest(manifest).clips, task)[0], [], recipe)[0]
    scaler = torch.amp.GradScaler(enabled=False)
    assert loop._backward(task, step, [], 1, scaler, torch.autocast("cpu", enabled=False), 2) == 0
    assert not any(weight.grad.any() for weight in task.parameters() if weight.requires_grad)


def test_two_processes_under_accelerate_launch_match_one(steady, manifest, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = [BIN / "accelerate", "launch", "--multi_gpu", "--num_processes", "2", "--no_python"]
    launch += ["--main_process_ip", "127.0.0.1", "--main_process_port", port]
    command = [BIN / "crid-afri", "asr", "finetune", manifest, "--model", steady, "--out", tmp_path / "two"]
    command += ["--paper", "--epochs", 10, "--batch-size", 3, "--learning-rate", 1e-2, "--perturb"]
    command += ["--pieces", 2, "--device", "cpu"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    result = subprocess.run(
        list(map(str, launch + command)),
        env=os.environ | loopback,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    assert "2 processes" in result.stderr

    recipe = replace(paper_recipe("ctc"), batch_size=3, learning_rate=1e-2, perturb=True)
    one = read_record(finetune(manifest, steady, tmp_path / "one", recipe, device="cpu"))
    two = read_record(tmp_path / "two")
    assert two["recipe"] == one["recipe"] and two["losses"][-1] < two["losses"][0] / 2
    assert two["losses"] == pytest.approx(one["losses"], abs=5e-3)
