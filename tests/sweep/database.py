"""Populate the database with rows for every page, at any size. The images are noise, and the votes are simulated."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from console.permissions import Actor
from console.services.seeding import seed_study
from console.services.tokens import create_token
from evolgan_core.storage.files import store_sample
from generation.engine.tuning.config import TABLE_PRESETS
from generation.models import Dataset, DatasetSamples, Diversity, Job, SearchThroughput, Training, Tuning, Upload
from generation.stimuli.upload_summary import summarise_image_set
from raters.administration import create_invitations, set_exclusion
from raters.models import Withdrawal
from studies.images.image_set import ImageRecord, ImageSet, SceneContext
from studies.images.storage import store_image
from studies.lifecycle import log_event, open_study, publish_leaderboard
from studies.models import Pair, Scene, Stimulus
from studies.seeding.release import release_scenes
from studies.spec.schema import ImageImportOptions
from studies.spec.toml import parse_spec
from tests.support.scorers import create_trained_scorer
from tests.support.simulation import store_votes

ACTOR = Actor("simulation", None)
PROVENANCE = {
    **{f"{model}_{key}": "simulated" for model in ("generator", "scorer") for key in ("title", "sha256")},
    **{"truncation": None, "class_label": None, "precision": "float32", "device": "cpu"},
}
TRAINING_METRICS = {"seconds": 60.0, "pictures": 1000, "distance": 9.0, "copies": 0.0}


@dataclass(frozen=True)
class DatabaseSize:
    # All but the last describe the main study, whose pages are requested.
    seed_count: int
    vote_count: int
    budgets: tuple[int, ...] = (40, 320)
    generator_count: int = 1
    image_size: int = 8
    trial_count: int = 40
    # The number of other studies, and of datasets, uploads, accounts, jobs and so on.
    other_row_count: int = 1


SMALL = DatabaseSize(seed_count=4, vote_count=100, budgets=(2,), trial_count=2)
# As large as one of the paper's tables: 3,000 pairs of 3,500 images.
TYPICAL = DatabaseSize(seed_count=500, vote_count=10_000, other_row_count=10)
LARGE = DatabaseSize(seed_count=5_000, vote_count=100_000, other_row_count=100)


def add_simulated_votes(study, vote_count):
    pairs = list(Pair.objects.filter(wave__study=study))
    store_votes(study, [(index // 10, pairs[index % len(pairs)], index % 7 < 4) for index in range(vote_count)])


def populate_database(size=SMALL, slug="populated", add_votes=add_simulated_votes):
    """Return the main study. `add_votes(study, vote_count)` stores its votes."""
    block = {"dataset": "flowers", "budgets": list(size.budgets), "alphas": [0, 1, np.inf], "seeds": size.seed_count}
    blocks = [block | {"name": f"flowers{index}"} for index in range(size.generator_count)]
    questions = [{"key": "screen", "text": "Which screen?", "choices": ["laptop", "phone"], "required": False}]
    keys = {"questions": questions, "trials_per_rater": size.trial_count}
    study = create_generated_study(slug, blocks, size.image_size, **keys)
    open_study(study, ACTOR.name)
    add_votes(study, size.vote_count)
    with transaction.atomic():
        raters = list(study.raters.all()[: size.other_row_count])
        for index in range(size.other_row_count):
            _add_row_of_each_model(study, f"{slug}-{index}", raters[index])
    return study


def populate_leaderboard(size=SMALL, slug="ranked", add_votes=add_simulated_votes):
    """Return a published leaderboard that has a vote budget, two criteria, prompts, two tags and two references."""
    block = {"dataset": "flowers", "budgets": list(size.budgets), "alphas": [0, 1, np.inf], "seeds": size.seed_count}
    criteria = [
        {"key": "alignment", "text": "Which image follows the prompt better?"},
        {"key": "quality", "text": "Which image looks better?", "show_prompt": False},
    ]
    keys = {"mode": "leaderboard", "compare": "all", "criteria": criteria, "analysis": {"reference": "flowers"}}
    keys |= {"vote_budget": size.vote_count, "trials_per_rater": size.trial_count}
    study = create_generated_study(slug, [block], size.image_size, **keys)
    digests = [store_image(np.full((8, 8, 3), level, np.uint8)).digest for level in (1, 2)]
    scenes = list(study.scenes.order_by("pk"))
    for index, scene in enumerate(scenes):
        scene.caption, scene.references = f"Simulated prompt {index}", digests
        scene.tags = {"category": f"category{index % min(10, size.seed_count // 2)}", "source": f"source{index % 2}"}
    Scene.objects.bulk_update(scenes, ["caption", "references", "tags"], batch_size=500)
    open_study(study, ACTOR.name)
    publish_leaderboard(study, ACTOR.name)
    add_votes(study, size.vote_count)
    return study


def create_generated_study(slug, blocks, image_size=8, **keys):
    """Return a draft of these evolgan `blocks` whose images all exist."""
    study = _create_study(slug, blocks, **keys)
    _simulate_generation(study, image_size)
    return study


def _create_study(slug, blocks, **keys):
    return seed_study(ACTOR, parse_spec({"slug": slug, "evolgan": blocks, **keys}), Path()).study


def _simulate_generation(study, image_size):
    rng, stimuli = np.random.default_rng(study.pk), list(Stimulus.objects.filter(wave__study=study))
    for stimulus in stimuli:
        stored_image = store_image(rng.integers(256, size=(image_size, image_size, 3), dtype=np.uint8))
        scores = np.sort(rng.random(8)).tolist()
        vars(stimulus).update(vars(stored_image), score0=scores[0], score=scores[-1], provenance=PROVENANCE)
        stimulus.trajectory = [[step, score] for step, score in enumerate(scores, 1)]
        stimulus.z0, stimulus.z = (rng.standard_normal(256, np.float32).tobytes() for _ in range(2))
    with transaction.atomic():
        for stimulus in stimuli:
            stimulus.save()
        release_scenes(study.waves.get().pk)
        Job.objects.for_study(study).update(state=Job.State.DONE)
        for condition in study.conditions.all():
            Diversity.objects.create(
                condition=condition, image_count=9, study_image_count=9, mean=0.7, standard_error=0.01
            )


def _add_row_of_each_model(study, name, rater):
    def create_job(kind, state=Job.State.DONE, **fields):
        return Job.objects.create(kind=kind, title=name, state=state, parameters={"name": name}, **fields)

    sample_key = store_sample(np.zeros((8, 8, 3), np.uint8))
    reference_digest = store_image(np.zeros((8, 8, 3), np.uint8)).digest
    _create_study(name, [{"dataset": "flowers"}]).scenes.update(
        references=[reference_digest], caption="A simulated prompt"
    )
    study.members.add(User.objects.create(username=f"member-{name}"))
    create_token(ACTOR, User.objects.create(username=name), name, lifetime_days=30)
    set_exclusion(rater, f"simulated {name}", ACTOR.name)
    create_invitations(study, 5, ACTOR.name)
    Withdrawal.objects.create(study=study, pseudonym=rater.pseudonym, vote_count=1)
    log_event(None, name, "Signed in.")
    create_job(Job.Kind.DIVERSITY, Job.State.FAILED, wave=study.waves.get(), error="Simulated.")
    create_job(Job.Kind.DATASET)
    preview_pair = {"scene": "0", "caption": "", "sides": [{"label": name, "sample": sample_key}] * 2}
    create_job(Job.Kind.PREVIEW, result=[preview_pair] * 4)
    Dataset.objects.create(
        name=name, title=name, generator_source="weights/none", size=64, provenance={"history": [TRAINING_METRICS]}
    )
    create_trained_scorer(f"scorer-{name}", study=study)
    SearchThroughput.objects.create(dataset=name, scorer="realism", latent_dim=256, evaluation_count=100, seconds=2)
    DatasetSamples.objects.create(dataset=name, sample_keys=[sample_key] * 8)
    Training.objects.create(
        job=create_job(Job.Kind.TRAINING, Job.State.CANCELLED),
        name=f"training-{name}",
        size=64,
        budget_seconds=600,
        photo_count=80,
        history=[TRAINING_METRICS],
        latest_samples=[[sample_key] * 2] * 12,
    )
    config = {"source": name, "plan": vars(TABLE_PRESETS["quick"])}
    paused_search = Tuning.objects.create(config=config)
    paused_search.jobs.add(create_job(Job.Kind.TUNING, Job.State.CANCELLED))
    paused_search.candidate_results.create(key="simulated", fitness=0.5)
    Tuning.objects.create(config=config, files={"synthetic.csv": sample_key}, finished_at=timezone.now())
    image = ImageRecord(store_image(np.zeros((8, 8, 3), np.uint8)).digest, (8, 8), "cat.png")
    image_set = ImageSet({"ours": {"cat": image}, "theirs": {}}, {"cat": SceneContext("A cat", (image.digest,))})
    Upload.objects.create(
        name=name,
        directories=[["ours", 1], ["theirs", 1]],
        tables=[],
        job=create_job(Job.Kind.UPLOAD, result=summarise_image_set(image_set, ImageImportOptions(reference="input"))),
        image_set={"folders": {}, "contexts": {}},
    )
