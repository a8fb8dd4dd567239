import numpy as np
import pytest

from generation.engine.tuning.tables.quantiles import estimate_quantiles


@pytest.mark.parametrize("value_count", [3, 5, 6, 7, 8, 11, 100, 513, 50_000])
def test_quantiles_are_sorted_within_range_and_equal_no_single_value(value_count):
    values = np.random.default_rng(0).lognormal(size=value_count)

    quantiles = estimate_quantiles(values, np.linspace(0, 1, 513))

    assert values.min() < quantiles[0] <= quantiles[-1] < values.max()
    assert (np.diff(quantiles) >= 0).all()
    assert not np.isin(quantiles, values).any()


def test_the_size_of_the_largest_value_has_no_effect():
    first, second = (estimate_quantiles(np.r_[np.arange(20.0), top], np.linspace(0, 1, 9)) for top in (1e3, 1e9))

    assert first.tolist() == second.tolist()


def test_quantiles_approximate_the_sample_quantiles():
    values, probabilities = np.random.default_rng(0).normal(size=2000), np.linspace(0.01, 0.99, 50)

    assert estimate_quantiles(values, probabilities) == pytest.approx(np.quantile(values, probabilities), abs=0.03)
