"""All votes in these tests are simulated."""

import io
import re
from importlib import import_module

import pandas as pd
import pytest
from django.core.management import call_command
from django.db.models import F

from analytics.interim_analyses import close_at_analysis, get_latest_analysis_number, get_status
from analytics.results import compute_study_results
from evolgan_core.errors import UserError
from raters.administration import set_exclusion, withdraw_rater
from raters.counting import count_votes_by_study
from raters.models import CriterionChoice, Rater, Trial, Vote
from studies.lifecycle import set_sealed
from studies.models import Study
from tests.support.simulation import run_analyze, store_counts

replay_log = import_module("raters.migrations.0003_replay_exclusions").replay_log


class HistoricalStudy:
    """A Study whose related rows also have the column names that migration raters.0003 reads."""

    def __init__(self, study):
        self.study = study
        self.sealed, self.definition, self.raters = study.sealed, study.definition, study.raters
        self.events = study.events.annotate(at=F("created_at"))
        self.withdrawals = study.withdrawals.annotate(votes=F("vote_count"))

    def save(self, update_fields):
        Study.objects.filter(pk=self.study.pk).update(**{name: getattr(self, name) for name in update_fields})


def add_failed_checks(rater):
    block, first_trial = rater.blocks.get(), Trial.objects.filter(block__rater=rater).first()
    for position in (1000, 1001):
        trial = Trial.objects.create(
            block=block,
            position=position,
            token=f"{rater.pk}-{position}",
            kind="check",
            pair=first_trial.pair,
            a_on_left=True,
        )
        vote = Vote.objects.create(trial=trial, cast_at=first_trial.vote.cast_at)
        CriterionChoice.objects.create(vote=vote, criterion=rater.study.criteria.get(), choice="right")


def close_at_latest_analysis(study):
    close_at_analysis(study, "test", get_latest_analysis_number(study, count_votes_by_study([study])[study.pk]))


def run_steps(study, steps):
    """Each step is an action's name, followed by a rater's index if it applies to one."""
    raters = list(study.raters.order_by("pk"))
    actions = {
        "close": lambda: close_at_latest_analysis(study),
        "seal": lambda: set_sealed(study, "test", True),
        "unseal": lambda: set_sealed(study, "test", False),
        "exclude": lambda rater: set_exclusion(rater, "a reason", "test"),
        "include": lambda rater: set_exclusion(rater, "", "test"),
        "withdraw": lambda rater: withdraw_rater(rater, "test"),
        "fail": add_failed_checks,
    }
    for name, *indices in map(str.split, steps.split(", ")):
        actions[name](*(raters[int(index)] for index in indices))
    study.refresh_from_db()


@pytest.mark.parametrize(
    ("is_sealed", "steps", "label"),
    [
        (False, "close", "confirmatory"),
        (False, "close, withdraw 0", "exploratory"),
        (False, "withdraw 0, close", "exploratory"),
        (False, "exclude 0, close", "exploratory"),
        (False, "exclude 0, include 0, close", "exploratory"),
        (False, "seal, close, exclude 0, unseal", "exploratory"),
        (False, "close, exclude 0, withdraw 0", "exploratory"),
        (False, "close, exclude 0, include 0", "confirmatory"),
        (False, "fail 0, fail 1, exclude 0, close, exclude 1", "confirmatory"),
        (False, "fail 0, fail 1, close, exclude 0", "exploratory"),
        (False, "fail 0, fail 1, close, exclude 0, withdraw 0", "exploratory"),
        (True, "exclude 0, withdraw 1, close, exclude 2, unseal", "confirmatory"),
        (True, "exclude 0, close, unseal, withdraw 0", "confirmatory"),
        (True, "exclude 0, close, unseal, include 0", "exploratory"),
        (True, "unseal, seal, exclude 0, close, unseal", "exploratory"),
    ],
)
def test_results_are_confirmatory_only_if_no_unblinded_user_selected_the_votes(make_study, is_sealed, steps, label):
    study = make_study(scenes=40, sealed=is_sealed)
    store_counts(study, [(100, 165)])

    run_steps(study, steps)

    section = compute_study_results(study).section
    assert section.report.status.label == label
    assert ("rule on attention checks" in section.methods) == ("fail" in steps and label == "confirmatory")
    matches = re.findall(r"counts (\d+) votes|(\d+) are counted", section.methods)
    assert {int("".join(groups)) for groups in matches} == {section.report.comparison_results[0].estimate.vote_count}

    # Release 0.2.0 recorded these steps only in the log, from which a migration must derive the same label.
    Study.objects.update(outcomes_exposed=False, unblinded_change="")
    Rater.objects.exclude(exclusion_reason="").update(planned_exclusion=True)
    replay_log(HistoricalStudy(study), Vote.objects.annotate(choice=F("choices__choice")))
    assert get_status(Study.objects.get(), 165).label == label


@pytest.mark.django_db(transaction=True)
def test_early_stop_omits_later_votes_from_every_export_except_trials(make_study, tmp_path):
    study = make_study(scenes=40)
    store_counts(study, [(58, 65)])
    close_at_analysis(study, "test", 2)

    call_command("export", study.slug, out=tmp_path / "out", stdout=io.StringIO())

    (preference,) = pd.read_csv(tmp_path / "out/preferences.csv").itertuples()
    assert (preference.wins, preference.n, preference.status) == (58, 60, "confirmatory")
    assert run_analyze(tmp_path / "out/votes.csv")["pairs"][0]["low"] == pytest.approx(preference.low)
    assert len(pd.read_csv(tmp_path / "out/trials.csv")) == 65
    methods = (tmp_path / "out/methods.txt").read_text()
    assert "counts 60 votes" in methods
    assert "leave out the 5 votes that came later" in methods


@pytest.mark.parametrize("analysis_number", [1, 3])
def test_study_cannot_stop_at_a_past_or_future_analysis(make_study, analysis_number):
    study = make_study(scenes=40)
    store_counts(study, [(50, 70)])

    with pytest.raises(UserError, match="only at the latest look"):
        close_at_analysis(study, "test", analysis_number)


@pytest.mark.parametrize(
    ("vote_count", "steps", "label"),
    [(60, "", "confirmatory"), (65, "", "exploratory"), (165, "", "confirmatory"), (165, "exclude 0", "exploratory")],
)
def test_close_dialog_predicts_the_status_label(make_study, admin_client, vote_count, steps, label):
    study = make_study(scenes=40)
    store_counts(study, [(50, vote_count)])
    if steps:
        run_steps(study, steps)

    html = admin_client.get(study.get_absolute_url()).text
    admin_client.post(study.get_absolute_url() + "act", {"action": "close"})

    assert f"Close permanently? Its results will be labelled {label}," in html
    assert compute_study_results(Study.objects.get()).section.report.status.label == label
