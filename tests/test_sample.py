import pandas as pd
import pytest

from crid_afri.asr.audio import duration
from crid_afri.asr.corpus import NameCorpus
from crid_afri.asr.manifests import read_manifest
from crid_afri.core.datasets import intent_data, intent_nbest
from crid_afri.core.files import InputError
from crid_afri.core.name_lists import read_names
from crid_afri.core.sample import SPLITS, STAGES, commands, heard, sample_file


@pytest.fixture(scope="module")
def everything():
    return pd.concat({split: commands(split) for split in SPLITS}, names=["split"]).reset_index("split")


def test_the_sample_is_small_and_its_clips_are_readable():
    assert sum(path.stat().st_size for path in sample_file("").rglob("*.*")) < 5e6
    clips = read_manifest(sample_file("clips/manifest.csv")).clips
    assert {clip.text for clip in clips} <= set(commands("test")["text"])
    assert all(duration(clip.audio) > 0.5 for clip in clips)


def test_splits_share_intents_but_no_template_or_person(everything):
    assert everything.groupby("split")["label"].nunique().tolist() == [7, 7, 7]
    for column in ("template", "person"):
        assert everything[everything[column] != ""].groupby(column)["split"].nunique().max() == 1
    assert not set(commands("train")["voice"]) & set(commands("test")["voice"])


def test_the_commands_are_made_from_the_bundled_templates(everything):
    templates = pd.read_csv(sample_file("templates.csv"))
    assert set(map(tuple, everything[list(templates)].to_numpy())) == set(map(tuple, templates.to_numpy()))
    assert all(row["template"].format(**row) == row["text"] for row in everything.to_dict("records"))


def test_a_test_pair_differs_only_in_the_name():
    pairs = commands("test").query("person != ''").groupby(["template", "place", "when", "voice"])
    assert set(pairs["origin"].agg(tuple)) == {("African", "Western")}


def test_names_are_listed_and_marked_as_finetuning_saw_them(everything):
    assert set(read_names(sample_file("names.txt"))) == {*everything["person"], *everything["place"]} - {""}
    trained = everything["person"].isin(NameCorpus("cpu").training_names)
    assert trained.equals(everything["name_trained"])
    assert 0 < commands("test").query("origin == 'African'")["name_trained"].mean() < 0.5


@pytest.mark.parametrize("stage", STAGES)
def test_every_stage_has_an_nbest_list_for_every_test_command(stage):
    lists = heard("test", stage)
    assert len(lists) == len(commands("test"))
    assert max(map(len, lists)) > 1


def test_the_sample_reads_like_the_public_intent_data():
    assert [best for best, *_ in intent_nbest("sample", "train")] == intent_data(
        "sample", "train"
    ).asr.tolist()
    with pytest.raises(InputError, match="no n-best lists"):
        intent_nbest("atis", "test")
