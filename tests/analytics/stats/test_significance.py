import pytest

from analytics.stats.significance import apply_holm_correction


def test_holm_correction_steps_down_and_counts_hypotheses_without_p_values():
    assert apply_holm_correction([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert apply_holm_correction([0.01, 0.5], family_size=5) == pytest.approx([0.05, 1])
