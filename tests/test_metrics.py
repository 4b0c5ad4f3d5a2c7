"""Properties of the scores and their intervals."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crid_afri.core.bootstrap import pooled_rates
from crid_afri.core.stats import calibration_error, classification_scores, mean_interval

LABEL = st.sampled_from(["NA", "007", "call"])


@given(st.lists(st.tuples(LABEL, LABEL), min_size=1, max_size=12))
def test_accuracy_and_macro_f1_follow_their_definitions(pairs):
    truth, guessed = map(list, zip(*pairs, strict=True))
    f1 = [2 * pairs.count((c, c)) / (truth.count(c) + guessed.count(c)) for c in {*truth, *guessed}]
    scores = classification_scores(truth, guessed)
    assert scores["accuracy"] == pytest.approx(np.mean([a == b for a, b in pairs]))
    assert scores["macro_f1"] == pytest.approx(np.mean(f1))


@given(st.lists(st.tuples(st.floats(0, 1), st.booleans()), min_size=1, max_size=20))
def test_calibration_error_lies_between_the_overall_gap_and_the_mean_gap(answers):
    confidence, right = np.array(answers).T
    error = calibration_error(confidence, right)
    assert abs(np.mean(confidence - right)) - 1e-9 <= error <= np.abs(confidence - right).mean() + 1e-9


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 9)), min_size=2, max_size=8))
def test_a_pooled_rate_and_its_interval_lie_among_the_speakers_rates(speakers):
    errors, words = np.array(speakers).T
    rates = pooled_rates(errors[:, None], words[:, None], np.arange(len(speakers)), 100, 0)
    (low,), (high,) = rates.interval()
    assert rates.value[0] == pytest.approx(errors.sum() / words.sum())
    assert min(errors / words) - 1e-6 <= low <= high <= max(errors / words) + 1e-6


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 1)), min_size=2, max_size=8), st.integers(-3, 3))
def test_an_interval_moves_with_its_data(outcomes, shift):
    by_seed = np.array(outcomes, float).T
    assert np.allclose(mean_interval(by_seed + shift), np.add(mean_interval(by_seed), shift))
