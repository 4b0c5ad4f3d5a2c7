from dataclasses import replace

import pytest
import torch

from crid_afri.intent import grid_models
from crid_afri.intent.grid import GRID_SETTINGS, paper_tables, system_row
from crid_afri.intent.grid_models import Corpus, language_model, pairs_of, split_of
from crid_afri.intent.sdcm import SDCM

CORPUS = Corpus("sample", limit=60)
TABLES = paper_tables(GRID_SETTINGS["sample"].brief())
SYSTEMS = {name: system for table in TABLES.values() for name, system in table.items()}


def recipe(name):
    return SYSTEMS[name].recipe(CORPUS, 0)


def test_the_headline_row_is_the_same_system_in_every_table():
    assert SYSTEMS["CR-ID MED"] == SYSTEMS["MED, mse"] == SYSTEMS["MED, λ = 10"]
    assert len(SYSTEMS) == sum(map(len, TABLES.values()))


def test_rows_share_a_language_model_only_when_it_is_the_same():
    sharing = {name for name in SYSTEMS if recipe(name) == recipe("CR-ID MED")}
    assert sharing == {
        "CR-ID MED",
        "MED, mse",
        "MED, λ = 10",
        "MED without acoustic embedding",
        "CNN with SDCM",
        "CNN with SDCM and PRM",
    }


def test_a_language_model_is_trained_once_and_the_same_after_an_interruption(tmp_path, monkeypatch):
    whole = language_model(recipe("CR-ID MED"), tmp_path / "whole")
    language_model(recipe("ELMo frozen"), tmp_path / "resumed")
    monkeypatch.setattr(grid_models, "pretrain", lambda *_: pytest.fail("pretrained again"))
    language_model(recipe("CR-ID MED"), tmp_path / "resumed")
    monkeypatch.setattr(SDCM, "calibrate", lambda *_: pytest.fail("calibrated again"))
    resumed = language_model(recipe("CNN with SDCM"), tmp_path / "resumed")
    assert torch.equal(resumed([["play", "it"]]), whole([["play", "it"]]))


def test_the_uncalibrated_elmo_knows_no_word_that_only_asr_text_has(tmp_path):
    corpus = Corpus("sample")
    elmo = language_model(replace(recipe("ELMo frozen"), corpus=corpus), tmp_path)
    heard_only = set(elmo.model.ids) - {"<unk>"}.union(*split_of(corpus, "train")["manual"])
    assert heard_only
    assert all(torch.equal(elmo([[word]]), elmo([["<unk>"]])) for word in heard_only)


def test_wcn_takes_no_confusion_from_manual_text():
    pairs = pairs_of(CORPUS, "WCN")
    assert sorted(list(pair.first) for pair in pairs[:60]) == sorted(split_of(CORPUS, "train")["manual"])
    assert not any(pair.confusions for pair in pairs[:60])
    assert any(pair.confusions for pair in pairs[60:])


def test_a_row_does_not_depend_on_the_rows_before_it(tmp_path):
    first, _, again = (
        system_row(SYSTEMS[name], CORPUS, 0, 0, tmp_path, splits=("valid",))["valid_asr"]
        for name in ("ELMo frozen", "ELMo finetuned", "ELMo frozen")
    )
    assert first == again
    assert len(first) == 60
