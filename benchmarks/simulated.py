"""Large studies with simulated votes, written straight into the database."""

import numpy as np
from django.db import connection, transaction
from django.db.models import Max
from django.utils import timezone
from scipy.special import expit

from benchmarks import installation  # noqa: F401

from evolgan_core.db.bulk import insert_rows
from raters.models import Block, CriterionChoice, Rater, Trial, Vote
from raters.scheduling.reservations import update_assignment_counts
from studies.images.image_set import ImageRecord, SceneContext
from studies.images.storage import store_image
from studies.lifecycle import open_study
from studies.models import Pair, Study, new_token
from studies.seeding.design import ConditionSpec, assemble_design
from studies.seeding.waves import apply_design
from studies.spec.toml import parse_spec

BLOCK_SIZE = 40


def create_study(
    slug: str,
    condition_count: int,
    scene_count: int,
    size: int = 8,
    criterion_count: int = 1,
    tag_value_count: int = 0,
    **keys: object,
) -> Study:
    """Seed and open a study. If `tag_value_count` is positive, the tag "category" has that many values."""
    if criterion_count > 1:
        keys["criteria"] = [
            {"key": f"criterion{index}", "text": f"Question {index}?"} for index in range(criterion_count)
        ]
    keys = {"recruitment": {"enrolments_per_address": 10**6}, "images": [{"folder": "simulated"}], **keys}
    scene_keys, condition_specs = [f"scene{index}" for index in range(scene_count)], []
    contexts = {
        key: SceneContext(tags={"category": f"category{index % tag_value_count}"})
        for index, key in enumerate(scene_keys)
        if tag_value_count
    }
    for index in range(condition_count):
        image = store_image(np.random.default_rng(index).integers(256, size=(size, size, 3), dtype=np.uint8))
        record = ImageRecord(image.digest, (size, size), "simulated.png")
        sizes, images = dict.fromkeys(scene_keys, (size, size)), dict.fromkeys(scene_keys, record)
        condition_specs.append(
            ConditionSpec(
                f"method{index:02d}",
                "simulated",
                ("images", 0),
                sizes,
                is_baseline=not index,
                images=images,
                contexts=contexts,
            )
        )
    study, _ = apply_design(assemble_design(parse_spec({"slug": slug, **keys}), condition_specs), "benchmark")
    open_study(study, "benchmark")
    return study


@transaction.atomic
def add_votes(study: Study, vote_count: int, seed: int = 0) -> None:
    """Insert blocks of votes from one logistic model per criterion, with condition, rater and scene effects."""
    rng, now = np.random.default_rng(seed), timezone.now()
    raters = Rater.objects.bulk_create(
        Rater(study=study, enrolment_key=new_token()) for _ in range(vote_count // BLOCK_SIZE)
    )
    blocks = Block.objects.bulk_create(
        Block(
            study=study, rater=rater, number=1, trial_kinds=["counted"] * BLOCK_SIZE, state="done", reserved_until=now
        )
        for rater in raters
    )
    pairs = np.array(
        Pair.objects.filter(wave__study=study).values_list("pk", "comparison__a", "comparison__b", "scene")
    )
    pair, a, b, scene = pairs[rng.integers(len(pairs), size=vote_count)].T
    a_on_left, criteria = rng.random(vote_count) < 0.5, list(study.criteria.all())

    def draw_choices(criterion_position: int) -> list[str]:
        strength, scene_effect = (
            np.random.default_rng(1 + criterion_position).normal(0, 0.6, ids.max() + 1)
            for ids in (pairs[:, 1:3], pairs[:, 3])
        )
        logit = strength[a] - strength[b] + scene_effect[scene] + rng.normal(0, 0.4, len(blocks)).repeat(BLOCK_SIZE)
        a_wins = rng.random(vote_count) < expit(logit)
        return np.where(a_wins == a_on_left, "left", "right").tolist()

    first_trial_id, first_vote_id = (
        model.objects.aggregate(last=Max("pk", default=0))["last"] + 1 for model in (Trial, Vote)
    )
    trials = (
        (
            first_trial_id + index,
            blocks[index // BLOCK_SIZE].pk,
            index % BLOCK_SIZE,
            new_token(),
            "counted",
            int(pair[index]),
            bool(a_on_left[index]),
        )
        for index in range(vote_count)
    )
    insert_rows(Trial, ["id", "block_id", "position", "token", "kind", "pair_id", "a_on_left"], trials)
    timestamp, response_times = connection.ops.adapt_datetimefield_value(now), rng.lognormal(7.6, 0.5, vote_count)
    votes = (
        (first_vote_id + index, first_trial_id + index, int(response_times[index]), timestamp)
        for index in range(vote_count)
    )
    insert_rows(Vote, ["id", "trial_id", "response_ms", "cast_at"], votes)
    choices_by_criterion = {criterion.pk: draw_choices(criterion.position) for criterion in criteria}
    choice_rows = (
        (first_vote_id + index, criterion_id, choices[index])
        for index in range(vote_count)
        for criterion_id, choices in choices_by_criterion.items()
    )
    insert_rows(CriterionChoice, ["vote_id", "criterion_id", "choice"], choice_rows)
    update_assignment_counts(np.unique(pair).tolist())
