from collections import Counter

import pytest

from benchmarks.resource_usage import Usage
from benchmarks.sweep.inventory import list_cases, list_targets
from benchmarks.sweep.ranking import format_rankings


@pytest.mark.parametrize(
    ("kind", "example"),
    [("page", "results"), ("api", "get_results"), ("client", "Prolific.save_draft"), ("command", "models try")],
)
def test_the_benchmark_has_a_case_for_every_target(kind, example):
    targets = list_targets()[kind]

    assert example in targets
    assert {case.target for case in list_cases() if case.kind == kind} == targets


def test_case_names_are_unique():
    assert [name for name, count in Counter(case.name for case in list_cases()).items() if count > 1] == []


def test_each_ranking_starts_with_its_worst_case():
    results = {
        "waiting": [Usage(9, 0.1, 1), Usage(9, 0.1, 1)],
        "computing": [Usage(4, 4, 1), Usage(5, 5, 1)],
        "quadratic": [Usage(0.1, 0.1, 1), Usage(3, 3, 1)],
        "allocating": [Usage(0.001, 0.001, 50), Usage(0.1, 0.1, 500)],
    }

    rows = list(format_rankings(results, row_count=1))[1::2]

    assert [row.split()[0] for row in rows] == list(results)
