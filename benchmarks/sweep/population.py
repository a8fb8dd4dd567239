"""Fill the empty installation with the sweep's studies."""

import json

import torch
from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import F

from benchmarks.installation import DATA_DIRECTORY
from benchmarks.simulated import add_votes
from benchmarks.sweep.inputs import EXPERIMENT, FINISHED, Size, build_leaderboard_keys, write_inputs
from benchmarks.sweep.site import ADMIN_NAME, INPUT_DIRECTORY_NAME, MEMBER_NAME, PROLIFIC_STATE_NAME

from console.prolific.drafts import DraftSettings
from console.services import prolific
from console.services.seeding import seed_study
from generation.engine.tuning.config import SearchConfig
from generation.models import Job
from generation.runner import Runner
from generation.tuning.config import TuningConfig
from generation.tuning.services import request_search
from raters.models import CriterionChoice, Trial
from studies.lifecycle import close_study, open_study
from studies.models import Study
from studies.spec.toml import parse_spec
from tests.support.checkpoints import create_tiny_dcgan
from tests.support.prolific import ProlificStandIn, connect_stand_in
from tests.support.scorers import simulate_study_votes
from tests.sweep.database import ACTOR, LARGE, TYPICAL, create_generated_study, populate_database

INPUT_DIRECTORY = DATA_DIRECTORY / INPUT_DIRECTORY_NAME


def populate_installation(size: Size) -> None:
    write_inputs(INPUT_DIRECTORY, size)
    torch.save(create_tiny_dcgan(), INPUT_DIRECTORY / "checkpoint.pth")
    User.objects.create_superuser(ADMIN_NAME)
    # One real search, so that its page has a report and `sample` has a model.
    search_config = SearchConfig(population=2, generations=0, updates=1, final_updates=1, finalists=1, retests=1)
    request_search(TuningConfig("table.csv", search_config), INPUT_DIRECTORY / "table.csv")
    Runner().run_due_jobs()
    _create_leaderboard(size)
    _create_finished_study(size)
    populate_database(LARGE if size.factor > 1 else TYPICAL, EXPERIMENT, add_votes)
    # A case that runs a worker must find only its own jobs.
    Job.objects.unfinished().update(state=Job.State.CANCELLED)


def _create_leaderboard(size: Size) -> None:
    study = seed_study(ACTOR, parse_spec(build_leaderboard_keys(size)), INPUT_DIRECTORY).study
    study.members.add(User.objects.create(username=MEMBER_NAME))
    open_study(study, ACTOR.name)
    add_votes(study, size.vote_count)
    _vary_raters(study)
    with ProlificStandIn() as stand_in:
        connect_stand_in(settings, stand_in)
        stand_in.balance = 10**9
        prolific.save_draft(ACTOR, study, DraftSettings(place_count=2 * study.raters.count()))
        prolific.publish_draft(ACTOR, study, prolific.quote_cost(ACTOR, study).cost_cents)
        code = study.spec.recruitment.exits["completed"].code
        for index, platform_id in enumerate(study.raters.values_list("platform_id", flat=True)):
            stand_in.add_submission(platform_id, "AWAITING REVIEW", code if index % 10 else "mistyped")
        prolific.sync_study(ACTOR, study)
        state = {name: getattr(stand_in, name) for name in ("studies", "submissions", "balance")}
    (INPUT_DIRECTORY / PROLIFIC_STATE_NAME).write_text(json.dumps(state))


@transaction.atomic
def _vary_raters(study: Study) -> None:
    """Add platform ids, entry answers, attention checks, ties, and one rater in 25 who always chooses the left side."""
    study.raters.update(platform_id=F("enrolment_key"), answers={"screen": "laptop"})
    study.raters.alias(remainder=F("pk") % 3).filter(remainder=0).update(answers={"screen": "phone"})
    Trial.objects.filter(block__study=study, position=7).update(kind=Trial.Kind.CHECK)
    choices = CriterionChoice.objects.filter(criterion__study=study)
    choices.alias(remainder=F("pk") % 11).filter(remainder=0).update(choice=CriterionChoice.Choice.TIE)
    biased_choices = choices.alias(remainder=F("vote__trial__block__rater") % 25).filter(remainder=0)
    biased_choices.update(choice=CriterionChoice.Choice.LEFT)


def _create_finished_study(size: Size) -> None:
    """Scorers and next rounds learn from this one. Its images' features are simulated, so no backbone runs."""
    study = create_generated_study(FINISHED, [{"dataset": "flowers", "seeds": 100 * size.factor}])
    open_study(study, ACTOR.name)
    simulate_study_votes(study)
    close_study(study, ACTOR.name)
