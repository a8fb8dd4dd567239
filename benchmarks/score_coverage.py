"""The coverage of the 95% intervals of scores and ranks, on simulated votes in sparse designs with 30 conditions.

python -m benchmarks.score_coverage [RUN_COUNT]
"""

import sys
from dataclasses import replace
from typing import Any

from analytics.report import DEFAULT_RESAMPLE_COUNT
from tests.support.sparse_designs import SparseDesign, measure_coverage

DEFAULT_RUN_COUNT = 100
BASE_DESIGN = SparseDesign(6000)
# The design and the options of measure_coverage, by name.
CASES: dict[str, tuple[SparseDesign, dict[str, Any]]] = {
    "6,000 votes, 200 scenes, 60 raters": (BASE_DESIGN, {}),
    "Anchored on one condition": (BASE_DESIGN, {"reference_index": 0}),
    "Fixed scenes": (replace(BASE_DESIGN, has_fixed_scenes=True), {}),
    "pwcmp's prior": (BASE_DESIGN, {"uses_pwcmp_prior": True}),
    "1,500 votes": (SparseDesign(1500, rater_count=30), {}),
    "600 votes, 20 scenes": (SparseDesign(600, scene_count=20), {}),
    "Late arrivals seen by 3 raters": (replace(BASE_DESIGN, late_vote_fraction=0.05), {}),
    "2 arrivals, 200 votes into catching up": (
        SparseDesign(3000, rater_count=30, late_condition_count=2, late_vote_fraction=1 / 15, is_catching_up=True),
        {},
    ),
    "A few raters cast most votes": (replace(BASE_DESIGN, is_unbalanced=True), {}),
    "20 scenes": (replace(BASE_DESIGN, scene_count=20), {}),
    "Nearly equal conditions": (replace(BASE_DESIGN, score_sd=0.05), {}),
    "30,000 votes, 50 scenes": (SparseDesign(30_000, scene_count=50, rater_count=300), {}),
}
COLUMNS = {
    "bt": "Score",
    "late_bt": "Late arrivals",
    "jod": "JOD",
    "rank": "Rank",
    "tag_cell": "Tag cell",
    "has_interval": "Has an interval",
}


def main() -> None:
    run_count = int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_RUN_COUNT
    print(" | ".join(["Simulated design", *COLUMNS.values(), "Width of a rank interval"]))
    for name, (design, options) in CASES.items():
        measures = measure_coverage(design, run_count, DEFAULT_RESAMPLE_COUNT, **options)
        cells = [f"{100 * measures[key]:.1f}" for key in COLUMNS]
        print(" | ".join([name, *cells, f"{measures['rank_width']:.1f}"]), flush=True)


if __name__ == "__main__":
    main()
