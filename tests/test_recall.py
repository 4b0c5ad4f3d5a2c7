import math
import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from crid_afri.core.datasets import afrispeech_predictions, name_list
from crid_afri.core.name_lists import read_names
from crid_afri.core.text import words
from crid_afri.names.recall import NameFinder, score_names


def test_case_punctuation_and_unicode_form_do_not_matter():
    reference = unicodedata.normalize("NFD", "Adébáyọ̀ met Ng’ang’a.")
    scores = score_names([reference], ["NG'ANG'A, adébáyọ̀!"], ["adébáyọ̀", "Ng'ang'a"])
    assert (len(scores.mentions), scores.recall, scores.precision) == (2, 1, 1)


def test_a_name_inside_a_longer_word_is_not_recalled():
    assert score_names(["Ask Ade"], ["ask adele or ade's son"], ["Ade"]).recall == 0


def test_the_longest_name_is_the_mention_and_a_shorter_one_is_still_recalled_inside_it():
    names = ["Ngozi", "Okafor", "Ngozi Okafor"]
    scores = score_names(["Ngozi Okafor left", "Ngozi left"], ["ngozi left", "ngozi okafor left"], names)
    assert scores.mentions[["name", "recalled"]].to_numpy().tolist() == [
        ["ngozi okafor", False],
        ["ngozi", True],
    ]


def test_capitals_are_needed_only_if_the_references_have_any():
    assert len(score_names(["Amara will go"], [""], ["will", "amara"]).mentions) == 1
    assert len(score_names(["amara will go"], [""], ["will", "amara"]).mentions) == 2


def test_a_script_without_capitals_has_mentions():
    assert score_names(["Ask አበበ"], ["ask አበበ"], ["አበበ"]).recall == 1


def test_no_mentions_give_no_score():
    scores = score_names(["Good morning"], ["good morning"], ["Amara"])
    assert all(map(math.isnan, [scores.recall, scores.precision, scores.cer]))


@given(st.text())
def test_every_word_can_be_a_mention_and_a_perfect_transcript_recalls_it(text):
    assert [mention.name for mention in NameFinder(words(text)).mentions(text, cased=False)] == words(text)
    mentions = score_names([text], [text], words(text)).mentions
    assert mentions["recalled"].all() and not mentions["errors"].any()


def test_whisper_large_on_afrispeech(mirror):
    clips = afrispeech_predictions("whisper-large", "test").query("domain == 'general'")
    scores = score_names(clips["transcript"], clips["prediction"], read_names(name_list("nigerian")))
    assert scores.mentions["name"].str.isalpha().value_counts().to_dict() == {True: 471, False: 1}
    assert round(100 * scores.recall, 1) == 24.8
