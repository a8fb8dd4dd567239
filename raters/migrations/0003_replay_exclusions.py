"""Read from each stored study's log who changed its counted votes while the outcomes could be seen.

It also erases the exclusion reasons of raters who have withdrawn.
"""

import re
from typing import Any

from django.db import migrations
from django.db.models import Min, Q

SEALS = {"Sealed the results.": True, "Unsealed the results.": False}
FAILED_CHECK = Q(trial__kind="check") & ~(
    Q(trial__a_on_left=True, choice="left") | Q(trial__a_on_left=False, choice="right")
)


def replay_logs(apps: Any, schema_editor: Any) -> None:
    alias = schema_editor.connection.alias
    for study in apps.get_model("studies", "Study").objects.using(alias).all():
        votes = apps.get_model("raters", "Vote").objects.using(alias).filter(trial__block__rater__study=study)
        replay_log(study, votes)
        for pseudonym in study.withdrawals.values_list("pseudonym", flat=True):
            study.events.filter(text__startswith=f"Excluded {pseudonym}: ").update(text=f"Excluded {pseudonym}.")


def replay_log(study: Any, votes: Any) -> None:
    events = list(study.events.order_by("pk").values_list("text", "at"))
    is_sealed = next((not SEALS[text] for text, _ in events if text in SEALS), study.sealed)
    first_vote_at = votes.aggregate(first=Min("cast_at"))["first"]
    erased_counts = dict(study.withdrawals.values_list("pseudonym", "votes"))
    max_failed_checks = study.definition.get("recruitment", {}).get("max_failed_checks", 1)
    is_exposed, is_closed, change = False, False, ""
    excluded: set[str] = set()
    planned: dict[str, bool] = {}

    for text, at in events:
        could_see = is_exposed or (not is_sealed and first_vote_at is not None and first_vote_at <= at)
        if text in SEALS:
            is_exposed, is_sealed = could_see, SEALS[text]
        is_closed |= text.startswith("Closed the study")
        if not (match := re.match(r"(Excluded|Included|Withdrew) (\w+)", text)):
            continue
        action, pseudonym = match.groups()
        own_votes = votes.filter(trial__block__rater__pseudonym=pseudonym)
        if pseudonym in erased_counts:
            is_unblinded = erased_counts[pseudonym] > 0 and (could_see or not is_sealed)
        else:
            is_unblinded = could_see and own_votes.filter(trial__kind="counted", cast_at__lte=at).exists()
        if action == "Withdrew":
            if is_unblinded and not (pseudonym in excluded and planned.get(pseudonym)):
                change = change or "withdrawal"
        elif (action == "Excluded") != (pseudonym in excluded):
            excluded ^= {pseudonym}
            planned[pseudonym] = planned.get(pseudonym, False) if is_unblinded else action == "Excluded"
            is_by_rule = action == "Excluded" and own_votes.filter(FAILED_CHECK).count() > max_failed_checks
            if is_unblinded and not is_closed and not is_by_rule:
                change = change or "exclusion"

    for pseudonym, is_planned in planned.items():
        study.raters.filter(pseudonym=pseudonym).update(planned_exclusion=is_planned)
    study.outcomes_exposed, study.unblinded_change = is_exposed, change
    study.save(update_fields=["outcomes_exposed", "unblinded_change"])


class Migration(migrations.Migration):

    dependencies = [
        ('raters', '0002_attempt'),
        ('studies', '0004_unblinded_changes'),
    ]

    operations = [migrations.RunPython(replay_logs, migrations.RunPython.noop)]
