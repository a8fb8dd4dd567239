import numpy as np

from analytics.stats.resampling import generate_resampled_counts


def test_resample_weights_each_vote_by_its_rater_and_its_scene():
    rater, scene = np.divmod(np.arange(30 * 20), 20)

    (counts,) = generate_resampled_counts(np.arange(600), rater, scene, resample_count=5, seed=0)
    (pooled_counts,) = generate_resampled_counts(np.arange(600) % 2, rater, scene, resample_count=5, seed=0)

    for weights in counts.T.reshape(5, 30, 20):
        assert np.array_equal(weights, np.outer(weights.sum(1) / 20, weights.sum(0) / 30))
    assert np.array_equal(pooled_counts, [counts[::2].sum(0), counts[1::2].sum(0)])
