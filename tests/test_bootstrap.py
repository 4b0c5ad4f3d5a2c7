import numpy as np
import pytest

from crid_afri.core.bootstrap import MAX_UNITS, pooled_rates


def test_the_interval_covers_the_true_rate_when_speakers_differ():
    rng = np.random.default_rng(0)
    speakers, words = np.repeat(np.arange(60), 10), np.full(600, 12)
    covered = {"speakers": 0, "clips": 0}
    for _ in range(200):
        errors = rng.binomial(words, rng.beta(3, 9, 60)[speakers])
        for name, units in {"speakers": speakers, "clips": np.arange(600)}.items():
            low, high = pooled_rates(errors, words, units).interval()[:, 0]
            covered[name] += low < 0.25 < high
    assert 0.9 < covered["speakers"] / 200 < 0.99
    assert covered["clips"] / 200 < 0.75


def test_dealing_many_units_into_heaps_keeps_the_width():
    clips = 20 * MAX_UNITS
    wrong = np.arange(clips) < clips / 4  # sorted, which would inflate heaps of neighbours
    rates = pooled_rates(wrong, np.ones(clips), np.arange(clips))
    assert rates.value == 0.25
    assert np.ptp(rates.interval()) == pytest.approx(2 * 1.96 * np.sqrt(0.25 * 0.75 / clips), rel=0.1)


def test_one_unit_gives_no_interval_and_none_gives_no_rate():
    one = pooled_rates([1, 2], [5, 5], ["a", "a"])
    assert one.value == 0.3 and np.isnan(one.interval()).all()
    assert np.isnan(pooled_rates([], [], []).value).all()


def test_resamples_without_a_denominator_are_left_out_of_the_interval():
    assert pooled_rates([0, 1, 0, 0], [1, 1, 0, 0], range(4)).interval().ravel().tolist() == [0, 1]
