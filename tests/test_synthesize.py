import json
import sys

import numpy as np
import onnx.parser
import pandas as pd
import pytest
from piper.phoneme_ids import DEFAULT_PHONEME_ID_MAP

from crid_afri.asr import corpus, voices
from crid_afri.asr.audio import SAMPLE_RATE, read_audio
from crid_afri.asr.corpus import SPLITS, NameCorpus, real_speech
from crid_afri.asr.manifests import read_manifest
from crid_afri.asr.synthesize import Speaking, synthesize
from crid_afri.asr.variation import VARIATIONS, Variation, vary
from crid_afri.asr.voices import Voice, load_voice, name_phonemes
from crid_afri.core.downloads import CACHE_VARIABLE
from crid_afri.core.files import InputError
from crid_afri.core.text import words
from crid_afri.names.lexicon import Lexicon
from crid_afri.names.seen import Patterns

# Piper's interface around a hum: 200 samples a phoneme, at a pitch set by the speaker, with a little noise.
HUM = """
<ir_version: 8, opset_import: ["": 15]>
hum (int64[1, N] input, int64[1] input_lengths, float[3] scales, int64[1] sid) => (float[M] output) {
    zero = Constant<value_float = 0.0>()
    one = Constant<value_float = 1.0>()
    step = Constant<value_float = 0.1>()
    each = Constant<value_float = 200.0>()
    second = Constant<value_int = 1>()
    phonemes = Squeeze(input_lengths)
    count = Cast<to = 1>(phonemes)
    slowness = Gather(scales, second)
    plain = Mul(count, each)
    length = Mul(plain, slowness)
    time = Range(zero, length, one)
    speaker = Cast<to = 1>(sid)
    harmonic = Add(speaker, one)
    rate = Mul(harmonic, step)
    phase = Mul(time, rate)
    wave = Sin(phase)
    hiss = RandomNormalLike(wave)
    quiet = Mul(hiss, step)
    output = Add(wave, quiet)
}
"""
HUM_HZ = 0.1 * 22_050 / (2 * np.pi)
SENTENCES = ["Call Ngozi.", "Text Kwame. Then wait.", "Call Ngozi.", "Ask Mbeki, please."]


def save_voice(path, graph=HUM, phonemes=DEFAULT_PHONEME_ID_MAP):
    onnx.save(onnx.parser.parse_model(graph), path)
    config = {"audio": {"sample_rate": 22_050}, "espeak": {"voice": "en"}, "phoneme_id_map": phonemes}
    config |= {"num_symbols": 256, "num_speakers": 2, "speaker_id_map": {"low": 0, "high": 1}}
    path.with_suffix(".onnx.json").write_text(json.dumps(config))
    return str(path)


@pytest.fixture(scope="module")
def hum(tmp_path_factory):
    return save_voice(tmp_path_factory.mktemp("voice") / "hum.onnx")


@pytest.fixture
def run(tmp_path, hum):
    """Synthesise sentences, or a table of them, and return the manifest."""

    def made(rows=SENTENCES, out="speech", names=("Ngozi", "Kwame"), jobs=1, **speaking):
        pd.DataFrame(rows if isinstance(rows, dict) else {"text": rows}).to_csv(
            tmp_path / "s.csv", index=False
        )
        speaking = Speaking(**{"voices": [hum]} | speaking)
        return read_manifest(synthesize(tmp_path / "s.csv", tmp_path / out, speaking, names, jobs))

    return made


def sounds(manifest):
    return [clip.audio.read_bytes() for clip in manifest.clips]


def pitch(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * SAMPLE_RATE / len(samples)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("Ngozi", "əŋɡˈəʊzˌiː"),
        ("Kwame's", "kwˈɑːmˌeɪz"),
        ("Idris’s", "ˈiːdɹˌiːsɪz"),
        ("Bett's", "bˈɛts"),
        ("Nyambura", "njˌɑːmbˈuːɹˌɑː"),
        ("Ochieng", "ˌəʊtʃˈiːˌɛŋ"),
        ("Ọlá", "ˈɔːlˌɑː"),
    ],
)
def test_names_get_english_phonemes_and_one_main_stress(name, said):
    assert name_phonemes(name) == said


def test_piper_knows_every_phoneme_of_the_default_lexicon():
    said = {name_phonemes(word) for name in Lexicon.default() for word in words(name)}
    assert set("".join(said)) <= set(DEFAULT_PHONEME_ID_MAP) - set("rɲɓɗo")
    assert max(word.count("ˈ") for word in said) == 1


def test_names_leave_the_rest_of_the_sentence_as_it_was(hum):
    voice, names = load_voice(hum), {"kwame", "obi", "grace", "chai"}
    first, second = voice.phonemes("Ask a Kwame, or Obi's aunt. Is it kwame-Obi?", names)
    assert f"ɐ {name_phonemes('Kwame')}, " in first and name_phonemes("Obi's") in first
    assert second.endswith(name_phonemes("Obi") + "?") and name_phonemes("Kwame") in second
    assert voice.phonemes("Grace likes chai.", names) == voice.phonemes("Grace likes chai.")


def test_a_voice_without_a_names_phonemes_is_refused(run, tmp_path):
    poor = {symbol: ids for symbol, ids in DEFAULT_PHONEME_ID_MAP.items() if symbol != "ŋ"}
    with pytest.raises(InputError, match=r"row 2: voice poor lacks \['ŋ'\] to say 'Ngozi'"):
        run(voices=[save_voice(tmp_path / "poor.onnx", phonemes=poor)])


def test_the_manifest_keeps_every_column_and_each_split_gets_its_own(run, tmp_path):
    rows = {"id": ["01", "02", "03", "04"], "text": SENTENCES, "split": ["train", "test", "Train", "train"]}
    manifest = run(rows)
    assert list(manifest.table.frame) == [*rows, "audio", "voice", "duration"]
    assert {name: manifest.table[name].tolist() for name in rows} == rows
    for clip, seconds in zip(manifest.clips, manifest.table["duration"], strict=True):
        assert len(read_audio(clip.audio)) / SAMPLE_RATE == pytest.approx(float(seconds), abs=1e-3)
    assert read_manifest(tmp_path / "speech/manifest.train.csv").table["id"].tolist() == ["01", "03", "04"]
    run()
    assert [path.name for path in (tmp_path / "speech").glob("*.csv")] == ["manifest.csv"]


def test_the_seed_fixes_each_clip_whatever_the_order_and_the_threads(run):
    first = sounds(run())
    assert len(set(first)) == len(SENTENCES)
    assert sounds(run(out="again", jobs=2)) == first
    assert sounds(run([SENTENCES[3], SENTENCES[1]], out="part")) == [first[3], first[1]]
    assert not set(sounds(run(seed=1))) & set(first)


def test_a_stopped_run_resumes_and_mends_a_damaged_clip(run, tmp_path, monkeypatch):
    whole, say, calls = sounds(run(out="whole")), Voice.say, []

    def counted(*arguments):
        calls.append(arguments[1])
        if len(calls) == 4:
            raise KeyboardInterrupt
        return say(*arguments)

    monkeypatch.setattr(Voice, "say", counted)
    with pytest.raises(KeyboardInterrupt):
        run()
    assert not (tmp_path / "speech/manifest.csv").exists()
    resumed = run()
    assert sounds(resumed) == whole and len(calls) == 6
    resumed.clips[0].audio.write_bytes(b"")
    assert sounds(run()) == whole and len(calls) == 7


def test_no_clip_is_reused_after_a_change(run, tmp_path):
    own = save_voice(tmp_path / "own.onnx")
    changes = [
        {},
        {"rows": ["Call Ngozi now."]},
        {"names": ["Kwame"]},
        {"variation": VARIATIONS["mild"]},
        {"seed": 1},
    ]
    files = [run(**{"rows": ["Call Ngozi."], "voices": [own]} | change).clips[0].audio for change in changes]
    save_voice(tmp_path / "own.onnx", HUM.replace("200.0", "300.0"))
    files.append(run(["Call Ngozi."], voices=[own]).clips[0].audio)
    assert len(set(files)) == len(files) and all(file.exists() for file in files)


def test_a_rows_own_names_are_spoken_as_listed_names_are(run):
    listed = run(["Call Mbeki."], names=["Mbeki"])
    assert (
        sounds(run({"text": ["Call Mbeki."], "names": ["Mbeki"]}))
        == sounds(listed)
        != sounds(run(["Call Mbeki."]))
    )


def test_typography_changes_no_clip_and_markup_is_reported(run, caplog):
    assert sounds(run(["Ngozi’s cafe\u0301, ɗan."])) == sounds(run(["Ngozi's café, ɗan."]))
    assert "spells out" not in caplog.text
    run(["Hi.", "**Hi**", "<b>Hi</b>", "Hi ሰላም"])
    assert "3 row(s), first row 3" in caplog.text


def test_speakers_are_drawn_or_chosen(run, hum):
    manifest = run(["Hello."] * 12, variation=VARIATIONS["none"])
    heard = {
        (v, round(pitch(read_audio(c.audio)) / HUM_HZ))
        for v, c in zip(manifest.table["voice"], manifest.clips, strict=True)
    }
    assert heard == {("hum#low", 1), ("hum#high", 2)}
    assert set(run(voices=[f"{hum}#high"]).table["voice"]) == {"hum#high"}
    with pytest.raises(InputError, match="no speaker 'bass'; it has low, high"):
        run(voices=[f"{hum}#bass"])


def test_pitch_and_speed_vary_apart(run, hum):
    def measured(variation):
        clips = run(["Hello there."] * 10, voices=[f"{hum}#low"], variation=variation).clips
        return np.array([(pitch(x) / HUM_HZ, len(x)) for x in (read_audio(clip.audio) for clip in clips)]).T

    pitches, lengths = measured(Variation(semitones=4))
    assert np.ptp(pitches) > 0.2 and pitches.max() < 1.27 and np.ptp(lengths) <= 2
    pitches, faster = measured(Variation(speed=(2, 2)))
    assert pitches == pytest.approx(1, abs=0.02) and faster == pytest.approx(lengths / 2, abs=2)


def test_noise_comes_at_the_stated_ratio_and_nothing_clips():
    rng, tone = np.random.default_rng(0), np.sin(np.arange(SAMPLE_RATE) * 0.3, dtype=np.float32)
    noisy = vary(tone, SAMPLE_RATE, 1, Variation(snr_db=(15, 15)), rng)
    signal = tone * (noisy @ tone) / (tone @ tone)
    assert 20 * np.log10(signal.std() / (noisy - signal).std()) == pytest.approx(15, abs=0.5)
    assert all(0.08 < np.abs(vary(tone, 22_050, 1.2, VARIATIONS["strong"], rng)).max() < 1 for _ in range(20))


@pytest.mark.parametrize("name", ["manifest.csv", "notes.txt"])
def test_a_folder_that_we_did_not_make_is_left_alone(run, tmp_path, name):
    (tmp_path / "speech").mkdir()
    (tmp_path / "speech" / name).write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        run()
    assert [path.read_text() for path in (tmp_path / "speech").iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ({"text": ["Hi.", " "], "id": [1, 2]}, "row 3: 'text' is empty"),
        (["Hi.", "?!"], "row 3: .* no word to speak"),
        (["Hi.", "word " * 500], "row 3: .*2,000"),
        (["Hi.\x00"], "row 2: has the control character"),
        (["Call {PER1}."], "row 2: has a slot"),
        (["Ngozi met Zhoog."], "row 2: .*loses track"),
        ({"words": ["Hi."]}, "no column 'text'"),
        ({"text": ["Hi."], "audio": ["a.wav"]}, "already has a column 'audio'"),
    ],
)
def test_bad_sentences_are_refused_before_any_audio_is_made(run, tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        run(rows)
    assert not (tmp_path / "speech").exists()


def test_bad_voices_say_why(tmp_path, monkeypatch):
    def offline(*_):
        raise FileNotFoundError("no connection")

    monkeypatch.setattr(voices, "hf_hub_download", offline)
    broken = save_voice(tmp_path / "broken.onnx")
    (tmp_path / "broken.onnx").write_text("not a network")
    causes = {"john": "neither", "gone.onnx": "no such file", "en_US-ada-low": "cannot be fetched"}
    for name, cause in (causes | {broken: "not a Piper voice"}).items():
        with pytest.raises(InputError, match=cause):
            load_voice(name)
    monkeypatch.setitem(sys.modules, "piper", None)
    with pytest.raises(InputError, match=r"\[synthesis\]"):
        load_voice(broken)


def test_the_command_speaks_a_text_file_with_a_real_voice(cli, tmp_path):
    (tmp_path / "lines.txt").write_text('"Hello, Ngozi," he said.\n\n')
    result = cli("asr", "synthesize", "lines.txt", "--out", "speech", "--voice", "en_US-john-medium")
    assert result.returncode == 0, result.stderr
    (clip,) = read_manifest(tmp_path / "speech/manifest.csv").clips
    samples = read_audio(clip.audio)
    assert (
        clip.text == '"Hello, Ngozi," he said.'
        and 1 < len(samples) / SAMPLE_RATE < 5
        and samples.std() > 0.005
    )


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
    for variable in (corpus.REAL_VARIABLE, corpus.TEST_VARIABLE):
        monkeypatch.delenv(variable, raising=False)


@pytest.mark.parametrize("profile", corpus.DESIGNS)
def test_the_corpus_keeps_templates_names_and_voices_apart(profile, monkeypatch):
    stand_ins = [f"Then {k} {{PER1}} {k} left." for k in range(corpus.DESIGNS[profile].templates)]
    monkeypatch.setattr(NameCorpus, "_found_templates", lambda _: stand_ins)
    made = NameCorpus(profile)
    tables = {split: made.sentences(split) for split in SPLITS}
    names = {split: " ".join(table["names"]).split() for split, table in tables.items()}
    assert set(names["train"]) == set(made.training_names) >= set(names["test_seen"] + names["valid_seen"])
    assert not set(made.unseen_names) & set(made.training_names)
    assert not set(names["valid_unseen"]) & set(names["test_unseen"])
    assert set(names["valid_unseen"] + names["test_unseen"]) <= set(made.unseen_names)
    assert (
        len(names["test_unseen"]) >= made.design.mentions[1]
        and len(tables["train"]) == made.design.training_clips
    )
    for earlier, later in [("train", "valid_seen"), ("train", "test_seen"), ("valid_seen", "test_seen")]:
        assert not Patterns(tables[earlier]["text"]).seen(tables[later]["text"]).any()
    assert made.design.test_voice not in made.design.training_voices
    for group, clips in tables["test_unseen"].query("group < 3").groupby("group"):
        short = made.short_list(group)
        assert len(set(short)) == 30 and set(" ".join(clips["names"]).split()) <= set(short) <= set(
            made.unseen_names
        )


def test_a_limit_shares_its_clips_with_the_whole_split(cache, hum, monkeypatch):
    monkeypatch.setattr("crid_afri.asr.synthesize.load_voice", lambda _: load_voice(hum))
    few, whole = (read_manifest(NameCorpus("sample", limit).manifest("train")) for limit in (2, None))
    assert len(whole.clips) == 12 and [c.audio for c in few.clips] == [c.audio for c in whole.clips[:2]]


def test_real_speech_is_split_by_speaker_and_the_test_manifest_only_tests(cache, tmp_path, monkeypatch):
    assert real_speech("test") is None
    speakers = [f"s{k % 40}" for k in range(100)]
    clips = pd.DataFrame({"audio": [f"{k}.wav" for k in range(100)], "text": "hello", "speaker": speakers})
    clips.to_csv(tmp_path / "real.csv", index=False)
    (tmp_path / "held.csv").write_text("audio,text\nheld.wav,hello\n")
    monkeypatch.setenv(corpus.TEST_VARIABLE, str(tmp_path / "held.csv"))
    assert real_speech("train") is None
    monkeypatch.setenv(corpus.REAL_VARIABLE, str(tmp_path / "real.csv"))
    splits = {split: read_manifest(real_speech(split)) for split in ("train", "valid", "test")}
    assert [len(manifest.clips) for manifest in splits.values()] == pytest.approx([55, 15, 31], abs=2)
    assert sum(manifest.table["speaker"].nunique() for manifest in splits.values()) == 41
    assert splits["test"].clips[-1].audio == tmp_path / "held.wav"
