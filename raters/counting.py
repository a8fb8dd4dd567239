"""The counted-vote rule: a vote counts if its trial's kind is "counted" and its rater is not excluded."""

from collections import Counter
from collections.abc import Sequence

from django.db.models import Count, Q, QuerySet

from raters.models import Trial, Vote
from studies.models import Study

# The rule as a filter on Vote.
COUNTED_VOTE_FILTER = Q(trial__kind=Trial.Kind.COUNTED, trial__block__rater__exclusion_reason="")
# The rule as a SQL condition. The query must alias raters_trial as `t` and raters_rater as `r`.
COUNTED_RATER_SQL = "r.exclusion_reason = ''"
COUNTED_TRIAL_SQL = f"(t.kind = '{Trial.Kind.COUNTED.value}' AND {COUNTED_RATER_SQL})"


def get_counted_votes() -> QuerySet[Vote]:
    return Vote.objects.filter(COUNTED_VOTE_FILTER)


def count_votes_by_study(studies: Sequence[Study]) -> Counter[int]:
    """Return the number of counted votes by study id."""
    votes = get_counted_votes().filter(trial__block__rater__study__in=studies)
    return Counter(dict(votes.values_list("trial__block__rater__study").annotate(Count("pk"))))
