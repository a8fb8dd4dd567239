"""Simulate votes with random effects for raters and scenes, and store or analyse them."""

import io
import json
from typing import NamedTuple

import numpy as np
from django.core.management import call_command
from django.db import transaction
from django.utils import timezone
from scipy.special import expit

from raters.models import Block, CriterionChoice, Rater, Trial, Vote
from studies.models import Pair, new_token

QUADRATURE_NODES, QUADRATURE_WEIGHTS = np.polynomial.hermite_e.hermegauss(40)


class SimulatedDesign(NamedTuple):
    rater_count: int
    scene_count: int
    vote_count: int
    # If true, a few raters cast most of the votes.
    is_unbalanced: bool = False


# The designs of the coverage table in docs/statistics.md.
COVERAGE_DESIGNS = [
    SimulatedDesign(11, 40, 400),
    SimulatedDesign(11, 400, 400, is_unbalanced=True),
    SimulatedDesign(3, 150, 400),
    SimulatedDesign(200, 40, 400),
    SimulatedDesign(60, 30, 1500),
]


def compute_true_rate(logit, rater_sd, scene_sd):
    """Return the marginal win rate, given normal rater and scene effects on the logit scale."""
    rates = expit(logit + np.hypot(rater_sd, scene_sd) * QUADRATURE_NODES)
    return float(rates @ QUADRATURE_WEIGHTS / QUADRATURE_WEIGHTS.sum())


def sample_raters_and_scenes(rng, design):
    """Return the rater index and the scene index of each vote."""
    weights = 1 / np.arange(1, design.rater_count + 1) ** (1.2 if design.is_unbalanced else 0)
    rater = rng.choice(design.rater_count, design.vote_count, p=weights / weights.sum())
    return rater, rng.permutation(design.vote_count) % design.scene_count


# A page may be polling, and must never see a vote without its choices.
@transaction.atomic
def store_votes(study, votes):
    """Store (rater index, pair, outcome for `a`) triples directly, as if the pairs had been generated and rated.

    The outcome is one number for every criterion, or a sequence with one number per criterion.
    """
    Pair.objects.filter(wave__study=study).update(state="ready")
    now, blocks, trials = timezone.now(), {}, []
    for position, (rater_index, pair, _) in enumerate(votes):
        if rater_index not in blocks:
            rater = Rater.objects.create(study=study, enrolment_key=new_token())
            blocks[rater_index] = Block.objects.create(
                study=study, rater=rater, number=1, trial_kinds=[], reserved_until=now, state="done"
            )
        trials.append(
            Trial(
                block=blocks[rater_index],
                position=position,
                token=new_token(),
                kind="counted",
                pair=pair,
                a_on_left=position % 2,
            )
        )
    stored_votes = Vote.objects.bulk_create(
        Vote(trial=trial, cast_at=now) for trial in Trial.objects.bulk_create(trials)
    )
    criteria = list(study.criteria.all())
    CriterionChoice.objects.bulk_create(
        CriterionChoice(
            vote=vote,
            criterion=criterion,
            choice="tie" if y == 0.5 else "left" if y == vote.trial.a_on_left else "right",
        )
        for vote, (_, _, outcomes) in zip(stored_votes, votes, strict=True)
        for criterion, y in zip(criteria, np.broadcast_to(outcomes, len(criteria)).tolist(), strict=True)
    )


def store_counts(study, counts, rater_count=11):
    """`counts` has (win count, vote count) for each comparison, in seeding order."""
    votes = []
    for comparison, (win_count, vote_count) in zip(study.comparisons.order_by("pk"), counts, strict=True):
        pairs = list(comparison.pairs.all())
        votes += [(index % rater_count, pairs[index % len(pairs)], index < win_count) for index in range(vote_count)]
    store_votes(study, votes)


def run_analyze(path, *options):
    """Return the parsed output of `analyze --json`."""
    output = io.StringIO()
    call_command("analyze", path, "--json", *options, stdout=output)
    return json.loads(output.getvalue())
