from collections import Counter

import pytest

from analytics.votes.database import load_votes
from raters.administration import set_exclusion
from raters.counting import count_votes_by_study, get_counted_votes
from raters.models import Vote
from studies.models import Pair
from tests.support.rater_client import RaterClient, parse_csv_rows, read_body


@pytest.mark.parametrize(("is_excluded", "expected_count"), [(False, 12), (True, 8)])
def test_every_reader_counts_the_same_votes(make_study, admin_client, is_excluded, expected_count):
    study = make_study(scenes=10, trials_per_rater=4, rating={"practice": 1, "checks": 1, "repeats": 1})
    rater_clients = [RaterClient(study) for _ in range(3)]
    for rater_client in rater_clients:
        rater_client.answer_trials()
    set_exclusion(rater_clients[0].rater, "too fast" if is_excluded else "", "test")
    raters = [rater_client.rater for rater_client in rater_clients[is_excluded:]]
    expected_votes = Vote.objects.filter(trial__kind="counted", trial__block__rater__in=raters)
    expected_by_rater = {rater.pseudonym: 4 for rater in raters}

    arrays = load_votes(study).get_counted_votes()
    csv_rows = parse_csv_rows(read_body(admin_client.get(study.get_absolute_url() + "export/votes.csv")))
    assignment_counts = dict(Pair.objects.filter(assignment_count__gt=0).values_list("pk", "assignment_count"))

    assert Vote.objects.count() == 21
    assert count_votes_by_study([study]) == {study.pk: expected_count}
    assert set(get_counted_votes()) == set(expected_votes)
    assert assignment_counts == Counter(expected_votes.values_list("trial__pair", flat=True))
    assert Counter(arrays.rater_names[index] for index in arrays.rater) == expected_by_rater
    assert Counter(row["rater"] for row in csv_rows) == expected_by_rater
