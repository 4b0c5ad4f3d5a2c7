import math

import jiwer
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crid_afri.core.wer import align, count_errors

# Few letters, so that words repeat and alignments tie; every kind of white space that jiwer treats apart.
TEXT = st.text("aab ọ'  .\n\t\xa0", max_size=40) | st.text(max_size=20)


@given(st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=5))
def test_counts_equal_jiwers(pairs):
    counts = count_errors(*zip(*pairs, strict=True))
    for row, pair in enumerate(pairs):
        by_word, by_character = jiwer.process_words(*pair), jiwer.process_characters(*pair)
        assert [column[row] for column in counts] == [
            len(by_word.references[0]),
            by_word.substitutions,
            by_word.deletions,
            by_word.insertions,
            len(by_character.references[0]),
            by_character.substitutions + by_character.deletions + by_character.insertions,
        ]


@given(TEXT, TEXT)
def test_runs_cover_both_texts_in_order(reference, prediction):
    alignment = align(reference, prediction)
    assert [alignment.reference[at] for run in alignment.runs for at in run.reference] == alignment.reference
    assert [at for run in alignment.runs for at in run.prediction] == list(range(len(alignment.prediction)))
    for run in alignment.runs:
        for at in run.reference:
            heard = alignment.heard(at, at + 1)
            assert heard in " ".join(alignment.prediction[other] for other in run.prediction)
            assert not run.right or heard == alignment.reference[at]


@pytest.mark.parametrize(
    ("prediction", "heard"),
    [
        ("ask chibudom now", "chibudom"),
        ("ask chibudom comma now", "chibudom"),
        ("ask chi budom comma now", "chi budom"),
        ("ask now", ""),
        ("", ""),
        ("ask chibudomchukwuemeka now", "chibudomchukwuemeka"),
    ],
)
def test_what_was_heard(prediction, heard):
    assert align("ask chibudom now", prediction).heard(1, 2) == heard


def test_rates_are_pooled_and_an_empty_reference_adds_insertions():
    assert count_errors(["a b c d", ""], ["a b c d", "e f"]).wer == 0.5


def test_no_words_give_no_rate():
    assert math.isnan(count_errors([""], ["a b"]).wer)
    assert math.isnan(count_errors([], []).cer)
