import numpy as np
import pytest

from analytics.stats.agreement import compute_agreement, compute_group_medians, compute_side_bias_p_values


def test_agreement_matches_a_worked_example():
    # Coincidences among the 7 usable answers: 1-1 three times, 0-0 twice, and each mixed order once.
    item, y = np.array([0, 0, 0, 1, 1, 2, 2, 3, 3]), np.array([1, 1, 1, 0, 0, 1, 0, 1, 1.0])
    rater = np.array([0, 1, 2, 0, 1, 0, 1, 0, 0])

    agreement = compute_agreement(item, rater, y)

    expected = (3, 5 / 7, 1 - 6 * 2 / (2 * 4 * 3))
    assert (agreement.item_count, agreement.observed, agreement.alpha) == pytest.approx(expected)


def test_side_bias_p_values_are_corrected_over_all_raters():
    assert compute_side_bias_p_values(np.array([10, 5, 0]), np.array([10, 10, 0])) == pytest.approx([6 / 1024, 1, 1])
    assert compute_side_bias_p_values(np.array([10]), np.array([10]), family_size=3) == pytest.approx([6 / 1024])


def test_group_medians_ignore_nan_and_are_nan_for_an_empty_group():
    medians = compute_group_medians(np.array([3, 1, np.nan, 8, 2.0]), np.array([0, 0, 0, 2, 0]), 4)

    np.testing.assert_array_equal(medians, [2, np.nan, 8, np.nan])
