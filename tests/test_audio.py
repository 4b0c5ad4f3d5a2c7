import json

import numpy as np
import pandas as pd
import pytest
import soundfile

from crid_afri.asr import audio
from crid_afri.asr.audio import SAMPLE_RATE, duration, excerpt, read_audio
from crid_afri.asr.manifests import is_audio, read_manifest
from crid_afri.core.files import InputError


def tone(hertz, seconds=1.0, rate=SAMPLE_RATE):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)


def pitch(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * SAMPLE_RATE / len(samples)


def record(path, *pitches):
    """A file with one second of each pitch."""
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.concatenate([tone(hertz) for hertz in pitches]), SAMPLE_RATE)
    return path


def written(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def nemo(folder, *rows):
    return written(folder / "nemo.json", "".join(json.dumps({"text": "hello", **row}) + "\n" for row in rows))


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "ogg"])
@pytest.mark.parametrize("rate", [8_000, 16_000, 22_050, 48_000])
@pytest.mark.parametrize("channels", [1, 2])
def test_every_format_rate_and_channel_count_gives_the_same_tone(tmp_path, suffix, rate, channels):
    path = tmp_path / f"ọ̀rọ̀ 1.{suffix}"
    soundfile.write(path, np.column_stack([tone(440, rate=rate)] * channels), rate)
    samples = read_audio(path)
    assert samples.dtype == np.float32 and samples.shape == (SAMPLE_RATE,)
    assert pitch(samples) == 440
    assert samples.std() == pytest.approx(0.5 / 2**0.5, rel=0.05)
    assert duration(path) == pytest.approx(1)


def test_speech_on_the_last_of_six_channels_is_heard(tmp_path):
    soundfile.write(
        tmp_path / "six.wav", np.column_stack([np.zeros((SAMPLE_RATE, 5)), tone(300)]), SAMPLE_RATE
    )
    assert pitch(read_audio(tmp_path / "six.wav")) == 300


def test_blocks_leave_no_seam(tmp_path, monkeypatch):
    soundfile.write(tmp_path / "a.wav", tone(440, rate=44_100), 44_100)
    whole = read_audio(tmp_path / "a.wav")
    monkeypatch.setattr(audio, "BLOCK_SAMPLES", 4_410)
    np.testing.assert_allclose(read_audio(tmp_path / "a.wav"), whole, atol=1e-5)


@pytest.mark.parametrize("read", [read_audio, duration])
def test_bad_files_are_named(tmp_path, read):
    soundfile.write(tmp_path / "silent.wav", np.zeros(0), SAMPLE_RATE)
    soundfile.write(tmp_path / "days.wav", np.zeros(100_000), 1)
    written(tmp_path / "zero.wav", "")
    written(tmp_path / "text.flac", "call Amara")
    written(tmp_path / "bare.raw", "call Amara")
    causes = {"gone.wav": "no such file", "silent.wav": "holds no audio", "days.wav": ".*over 6 hours"}
    for name, cause in (
        causes | dict.fromkeys(["zero.wav", "text.flac", "bare.raw"], "is not readable")
    ).items():
        with pytest.raises(InputError, match=f"{name}: {cause}"):
            read(tmp_path / name)


def test_samples_must_be_finite(tmp_path):
    soundfile.write(tmp_path / "nan.wav", np.full(100, np.nan), SAMPLE_RATE, "FLOAT")
    with pytest.raises(InputError, match="not finite"):
        read_audio(tmp_path / "nan.wav")


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "ogg"])
def test_an_excerpt_is_only_that_part(tmp_path, suffix):
    path = record(tmp_path / f"talk.{suffix}", 200, 300, 400)
    assert pitch(read_audio(excerpt(path, 1, 2))) == 300
    assert duration(excerpt(path, 2)) == duration(excerpt(path, 2, 3.2)) == 1
    assert is_audio(excerpt(path, 1, 2))
    with pytest.raises(InputError, match="past the end"):
        read_audio(excerpt(path, 2, 9))


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_our_manifest_keeps_its_columns_and_rows(tmp_path, delimiter):
    text = 'id,Audio,Text\n007,clips\\a.wav,"Call\nNgozi"\n008,b.wav,Thanks\n'.replace(",", delimiter)
    manifest = read_manifest(written(tmp_path / "m.csv", text))
    assert manifest.table["id"].tolist() == ["007", "008"]
    assert [clip.audio for clip in manifest.clips] == [tmp_path / "clips/a.wav", tmp_path / "b.wav"]
    assert manifest.clips[0].text == "Call Ngozi"
    assert manifest.clips[1].where.endswith("m.csv, row 4")


def test_a_folder_is_no_manifest(tmp_path):
    with pytest.raises(InputError, match="is a folder"):
        read_manifest(tmp_path)


def test_a_workbook_is_a_manifest_too(tmp_path):
    record(tmp_path / "a.wav", 200)
    pd.DataFrame({"audio_paths": ["a.wav"], "transcript": ["Hi"]}).to_excel(tmp_path / "m.xlsx", index=False)
    assert read_manifest(tmp_path / "m.xlsx").clips[0].text == "Hi"


def test_text_is_needed_only_on_request(tmp_path):
    for text, cause in [
        ("audio\na.wav\n", "no column 'text'"),
        ("audio,text\na.wav,\n", "row 2: 'text' is empty"),
    ]:
        path = written(tmp_path / "m.csv", text)
        assert read_manifest(path, need_text=False).clips[0].text == ""
        with pytest.raises(InputError, match=cause):
            read_manifest(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("clip,text\na.wav,hi\n", "no column 'audio'"),
        ("audio,text\n,hi\n", "row 2: 'audio' is empty"),
        ("client_id\tpath\tsentence\n", "no rows"),
        ("client_id\tpath\tsentence\nx\ta.mp3\n", "row 2: has 2 cell"),
    ],
)
def test_bad_manifests_say_why(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_manifest(written(tmp_path / "m.tsv", text))


@pytest.mark.parametrize("inner", ["AfriSpeech-100/test", "test", ""])
def test_afrispeech_paths_move_under_a_root_without_mixing_up_speakers(tmp_path, inner):
    root = tmp_path / "audio"
    first = record(root / inner / "ann/1.wav", 200)
    record(root / "1.wav", 300)
    rows = "".join(f"1,Hello,/AfriSpeech-100/test/{speaker}/1.wav,1.0\n" for speaker in ("ann", "bola"))
    path = written(tmp_path / "test.csv", f"idx,transcript,audio_paths,duration\n{rows}")
    clips = read_manifest(path, root=root).clips
    assert [clip.audio for clip in clips] == [first, root / inner / "bola/1.wav"]
    with pytest.raises(InputError, match=r"row 2: .*--audio-root"):
        read_manifest(path)
    with pytest.raises(InputError, match="holds none"):
        read_manifest(path, root=tmp_path / "elsewhere")


def test_a_root_that_would_give_two_rows_one_file_is_refused(tmp_path):
    record(tmp_path / "1.wav", 200)
    path = written(tmp_path / "m.csv", "audio_paths,transcript\n/x/ann/1.wav,Hello\n/x/bola/1.wav,Bye\n")
    with pytest.raises(InputError, match="would both be"):
        read_manifest(path, root=tmp_path)


def test_common_voice_has_a_clips_folder_and_bare_quotation_marks(tmp_path):
    clip = record(tmp_path / "clips/a.mp3", 200)
    said = ['"Come in, she said.', 'It is 5" long.', '"Yes," he said, "now."', '"Quite."']
    rows = "".join(f"x\ta.mp3\t{sentence}\t\r\n" for sentence in [*said, '"He said ""no""."'])
    manifest = read_manifest(written(tmp_path / "dev.tsv", f"client_id\tpath\tsentence\tage\r\n{rows}"))
    assert [(c.audio, c.text) for c in manifest.clips] == [(clip, s) for s in [*said, 'He said "no".']]


def test_nemo_offsets_and_durations_are_honoured(tmp_path):
    path = record(tmp_path / "talk.wav", 200, 300, 400)
    spans = [{"offset": 1, "duration": 1}, {"offset": 2}, {"duration": 1}, {"offset": 0, "duration": 1}]
    clips = read_manifest(nemo(tmp_path, *({"audio_filepath": str(path), **span} for span in spans))).clips
    assert [(pitch(read_audio(c.audio)), duration(c.audio)) for c in clips] == [
        (300, 1),
        (400, 1),
        (200, 1),
        (200, 1),
    ]


def test_a_rounded_nemo_duration_cuts_nothing(tmp_path):
    path = record(tmp_path / "talk.wav", 200, 300)
    assert (
        read_manifest(nemo(tmp_path, {"audio_filepath": "talk.wav", "duration": 1.6})).clips[0].audio == path
    )


@pytest.mark.parametrize("offset", [-1, "1,5", "nan", "inf"])
def test_a_bad_offset_names_its_row(tmp_path, offset):
    record(tmp_path / "talk.wav", 200)
    with pytest.raises(InputError, match="row 1: 'offset'"):
        read_manifest(nemo(tmp_path, {"audio_filepath": "talk.wav", "offset": offset}))


def test_the_real_afrispeech_table_reads(mirror, tmp_path):
    from crid_afri.core.sources import AFRISPEECH

    path = AFRISPEECH.fetch("data/intron-test-public-6346-clean.csv")
    first = pd.read_csv(path)["audio_paths"][0].removeprefix("/AfriSpeech-100/")
    record(tmp_path / first, 200)
    clips = read_manifest(path, root=tmp_path).clips
    assert len(clips) == len(pd.read_csv(path)) and clips[0].audio == tmp_path / first
    assert not any("\n" in clip.text for clip in clips)
