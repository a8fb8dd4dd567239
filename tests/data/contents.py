"""The contents of a release's test installation. Every vote in it is simulated, and every image is synthetic."""

import hashlib
import io
import random
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from django.conf import settings
from django.contrib.auth.models import User
from django.core.files.storage import default_storage
from PIL import Image

from analytics.interim_analyses import close_at_analysis
from console.permissions import COMMAND_LINE_ACTOR
from console.prolific.drafts import DraftSettings
from console.services import prolific
from console.services.scorers import start_scorer_training
from console.services.staging import store_files
from generation.engine.scorers import clip
from generation.engine.tuning.config import SearchConfig
from generation.feature_cache import get_features_key
from generation.jobs.queue import cancel_jobs
from generation.models import Job
from generation.runner import Runner
from generation.stimuli.uploads import add_upload, request_image_import
from generation.training.services import request_training
from generation.tuning.config import TuningConfig
from generation.tuning.services import pause_search, request_search
from raters.administration import create_invitations, set_exclusion, withdraw_rater
from raters.models import Trial
from raters.scheduling.reservations import get_enrolment_status
from studies.images.storage import get_image_digests
from studies.lifecycle import publish_leaderboard
from studies.models import Stimulus, Study
from studies.spec.schema import ImageImportOptions
from tests.data.make import PASSWORD
from tests.generation.tuning.test_job import run_next_job
from tests.support.checkpoints import create_tiny_dcgan
from tests.support.images import CONDITIONS, write_image_directory, write_photos
from tests.support.metrics import write_table
from tests.support.pipelines import save_clip, save_pipeline
from tests.support.prolific import ProlificStandIn, connect_stand_in
from tests.support.rater_client import RaterClient
from tests.support.scorers import simulate_features
from tests.support.tokens import create_token
from tests.support.transfers import capture_command

STUDY_FILES = {
    "evolved": """
        title = "Closed, with simulated votes"
        trials_per_rater = 2
        ratings_per_pair = 2
        [[evolgan]]
        dataset = "flowers"
        budgets = [4]
        alphas = [0, inf]
        seeds = 2
    """,
    "uploaded": """
        title = "Open, with simulated votes: é ř 花"
        trials_per_rater = 4
        [rating]
        consent = "These raters are simulated."
        allow_ties = true
        practice = 1
        checks = 1
        repeats = 1
        [[questions]]
        key = "screen"
        text = "Which screen?"
        choices = ["laptop", "phone"]
        [recruitment]
        via = "prolific"
        blocklist = ["simulated-blocked"]
        exits.completed.code = "SIMULATED"
        [[images]]
        folder = "renders"
        baseline = "original"
        reference = "numbat"
        prompts = "prompts.csv"
    """,
    "ranked": """
        title = "A leaderboard of JPEGs, with simulated votes"
        mode = "leaderboard"
        compare = "all"
        vote_budget = 60
        trials_per_rater = 6
        criteria = [
            {key = "alignment", text = "Which image follows the prompt better?"},
            {key = "quality", text = "Which image looks better?", show_prompt = false},
        ]
        analysis = {reference = "exact"}
        rating = {checks = 1, instruction_checks = 2}
        recruitment = {via = "prolific"}
        [[images]]
        folder = "jpegs"
        reference = ["input", "mask"]
        prompts = "prompts.csv"
        tags = ["category"]
        metrics = ["psnr", "scores.csv"]
        lower_is_better = ["noise"]
    """,
    "prompted": """
        title = "Text to image on random weights, with simulated votes"
        trials_per_rater = 2
        ratings_per_pair = 1
        [[evolgan]]
        dataset = "tiny-sd"
        prompts = ["a red car", "two dogs"]
        budgets = [3]
        alphas = [inf]
        seeds = 1
        first_seed = 7
        steps = 2
        guidance = 3
    """,
    "unfinished": """
        title = "Sealed, with its pairs still to generate"
        sealed = true
        trials_per_rater = 2
        [recruitment]
        via = "invitation"
        [[evolgan]]
        dataset = "flowers"
        budgets = [2]
        seeds = 2
    """,
}
JPEG_SCENE_COUNT = 9
# The noise in each directory of the leaderboard. A reference has none.
JPEG_NOISE_LEVELS = {"input": 0, "exact": 0, "mild": 10, "heavy": 40}
RANDOM = random.Random(0)


def populate_installation(work_directory):
    """Return the contents of midway.json."""
    add_evolved_study(work_directory)
    add_prompted_study(work_directory)
    add_ranked_study(work_directory)
    uploaded, unfinished_client = add_uploaded_study(work_directory)
    add_paused_search(work_directory)
    create_invitations(seed_and_open(work_directory, "unfinished"), 2, "admin")
    add_paused_training(work_directory)
    store_files(COMMAND_LINE_ACTOR, io.BytesIO(f"{hashlib.sha256(b'staged').hexdigest()} 6\nstaged".encode()))
    User.objects.create_superuser("admin", password=PASSWORD)
    uploaded.members.add(researcher := User.objects.create_user("researcher", password=PASSWORD))
    return {
        "rater": unfinished_client.url,
        "unanswered": unfinished_client.get_trial_tokens(),
        "api_token": create_token(researcher, read_only=True),
        "leaderboard_key": Study.objects.get(slug="ranked").leaderboard_key,
    }


def seed_and_open(work_directory, slug):
    (work_directory / "study.toml").write_text(f'slug = "{slug}"\n{STUDY_FILES[slug]}', encoding="utf-8")
    capture_command("seed", work_directory / "study.toml", "--open")
    return Study.objects.get(slug=slug)


def run_jobs():
    Runner().run_due_jobs()
    assert not (errors := list(Job.objects.exclude(state=Job.State.DONE).values_list("title", "error"))), errors


def choose_randomly(_trial_token):
    return RANDOM.choice(["left", "right"])


def add_evolved_study(work_directory):
    torch.save(create_tiny_dcgan(), work_directory / "tiny.pth")
    capture_command("models", "add", work_directory / "tiny.pth", "--name", "tiny")
    study = seed_and_open(work_directory, "evolved")
    run_jobs()
    assert "int8" in Stimulus.objects.filter(condition__is_baseline=False).first().provenance["precision"]
    while get_enrolment_status(study) == "open":
        RaterClient(study).answer_trials(choose=choose_randomly)
    close_at_analysis(study, "admin")


def add_prompted_study(work_directory):
    """The pipeline stays in `work_directory`, so a later release can show these images and cannot render them."""
    save_clip(work_directory / "clip")
    capture_command("models", "add", save_pipeline(work_directory / "tiny-sd"), "--name", "tiny-sd")
    with patch.object(clip, "_fetch_files", return_value=work_directory / "clip"):
        study = seed_and_open(work_directory, "prompted")
        run_jobs()
    RaterClient(study).answer_trials(choose=choose_randomly)


def write_jpeg_directory(directory):
    rng, scene_keys = np.random.default_rng(0), [f"scene{index}" for index in range(JPEG_SCENE_COUNT)]
    for name in (*JPEG_NOISE_LEVELS, "mask"):
        (directory / name).mkdir(parents=True)
    for key in scene_keys:
        pixels = np.asarray(Image.fromarray(rng.integers(50, 200, (4, 4, 3), np.uint8)).resize((16, 16)), int)
        for name, level in JPEG_NOISE_LEVELS.items():
            noisy_pixels = pixels + rng.integers(-level, level + 1, pixels.shape)
            Image.fromarray(noisy_pixels.astype(np.uint8)).save(directory / name / f"{key}.jpg")
        Image.new("RGB", (16, 16), "white").save(directory / "mask" / f"{key}.jpg")
    prompt_rows = [(key, f"Pattern {index}", ("even", "odd")[index % 2]) for index, key in enumerate(scene_keys)]
    write_table(directory / "prompts.csv", ["file", "prompt", "category"], prompt_rows)
    score_rows = [
        (name, key, level) for name, level in JPEG_NOISE_LEVELS.items() if name != "input" for key in scene_keys
    ]
    write_table(directory / "scores.csv", ["condition", "scene", "noise"], score_rows)


def choose_for_two_criteria(trial_token):
    trial = Trial.objects.get(token=trial_token)
    if trial.kind == Trial.Kind.INSTRUCTED:
        return "left" if trial.target_on_left else "right"
    if trial.kind == Trial.Kind.CHECK:
        return "left" if trial.a_on_left else "right"
    return [choose_randomly(trial_token) for _ in range(2)]


def add_ranked_study(work_directory):
    write_jpeg_directory(work_directory / "jpegs")
    study = seed_and_open(work_directory, "ranked")
    with ProlificStandIn() as stand_in:
        connect_stand_in(settings, stand_in)
        prolific.save_draft(COMMAND_LINE_ACTOR, study, DraftSettings(minutes=5, reward_cents=100))
        prolific.publish_draft(COMMAND_LINE_ACTOR, study, prolific.quote_cost(COMMAND_LINE_ACTOR, study).cost_cents)
        for index in range(9):
            client = RaterClient(study, f"?PROLIFIC_PID=simulated-{index}")
            client.answer_trials(choose=choose_for_two_criteria)
            stand_in.add_submission(
                f"simulated-{index}", "AWAITING REVIEW", study.spec.recruitment.exits["completed"].code
            )
        prolific.sync_study(COMMAND_LINE_ACTOR, study)
        prolific.approve_completed(COMMAND_LINE_ACTOR, study)
        # A server on a copy of this installation must never ask the real Prolific about the study.
        prolific.disconnect_study(COMMAND_LINE_ACTOR, study)
    publish_leaderboard(study, "admin")
    simulate_features(digests := get_image_digests(Study.objects.filter(pk=study.pk)))
    start_scorer_training(COMMAND_LINE_ACTOR, study, "taste", "quality")
    run_jobs()
    # The simulated features must not pass for the backbone's.
    for digest in digests:
        default_storage.delete(get_features_key(digest))


def add_uploaded_study(work_directory):
    """Return the study, and the client of its rater who is mid-block."""
    write_image_directory(work_directory / "renders", CONDITIONS[:4], scene_count=6, size=16)
    prompt_rows = [(f"scene{index}", f"Square {index}") for index in range(6)]
    write_table(work_directory / "renders/prompts.csv", ["file", "prompt"], prompt_rows)
    archive_path = Path(shutil.make_archive(work_directory / "renders", "zip", work_directory / "renders"))
    request_image_import(
        add_upload("renders", archive_path), ImageImportOptions(reference="numbat", prompts="prompts.csv")
    )
    study = seed_and_open(work_directory, "uploaded")
    run_jobs()
    entry_fields = {"consent": study.spec.rating.consent_version, "q_screen": "phone"}
    clients = [RaterClient(study, f"?PROLIFIC_PID=simulated-{index}", **entry_fields) for index in range(6)]
    for client in clients:
        client.answer_trials(3 if client is clients[-1] else None, lambda _: RANDOM.choice(["left", "right", "tie"]))
    set_exclusion(clients[0].rater, "simulated, and too fast", "admin")
    withdraw_rater(clients[1].rater, "admin")
    return study, clients[-1]


def add_paused_search(work_directory):
    """The search and the training are paused before they have stored any weights, which would be large."""
    rows = [(index * 37 % 101, "ab"[index % 2]) for index in range(60)]
    table_path = write_table(work_directory / "table.csv", ["x", "kind"], rows)
    search_config = SearchConfig(population=2, generations=0, updates=1, final_updates=1, finalists=1, retests=1)
    search = request_search(TuningConfig("table.csv", search_config), table_path)
    for _ in range(2):
        run_next_job()
    pause_search(search)


def add_paused_training(work_directory):
    photos_path = Path(shutil.make_archive(work_directory / "photos", "zip", write_photos(work_directory / "photos")))
    training = request_training("blobs", photos_path, "simulated", "CC0", "fastgan", size=64, minutes=0.001)
    cancel_jobs(Job.objects.filter(training=training))
