"""The features and the votes are simulated, except where a test runs the backbone."""

import csv
import json
import shutil

import numpy as np
import pytest
from django.core.files.storage import default_storage
from django.core.management import CommandError
from PIL import Image

from analytics.exports.csvs import StudyExport
from analytics.exports.stimuli import write_images as write_exported_images
from backups.stored_files import list_keys
from console.permissions import COMMAND_LINE_ACTOR
from console.services.metrics import add_computed_metrics
from evolgan_core.files.csv import ENCODING
from generation.feature_cache import get_features_key
from generation.models import Job, TrainedScorer
from generation.scorer_training import votes as training_votes
from studies.images import vote_images
from studies.images.storage import compute_image_digest
from studies.lifecycle import set_sealed
from tests.support.images import write_images
from tests.support.scorers import seed_feature_cache, simulate_features, simulate_study_votes
from tests.support.simulation import store_counts
from tests.support.transfers import capture_command

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("isolated_storage")]

CRITERIA = [{"key": "looks", "text": "Nicer?"}, {"key": "fit", "text": "Closer?"}]
SCENES = [f"scene{index}" for index in range(30)]


def train_scorer(*arguments, name="taste"):
    return json.loads(capture_command("train_scorer", *arguments, "--name", name, "--json"))


def get_digest(path):
    return compute_image_digest(np.asarray(Image.open(path)))


@pytest.fixture
def study(make_study):
    simulate_study_votes(study := make_study(scenes=30, size=8, criteria=CRITERIA))
    return study


@pytest.fixture
def write_vote_file(tmp_path):
    """Write two conditions' images, and three raters' votes on them. Return the command's arguments."""

    def write_files(scenes=SCENES, header=("rater", "scene", "left", "right", "winner"), raters="abc"):
        directory, rows = tmp_path / "images", []
        for scene in scenes:
            write_images(directory, paths := [f"ours/{scene}.png", f"Rival/{scene}.png"])
            ours, rival = simulate_features([get_digest(directory / path) for path in paths]).values()
            rows += [(rater, scene, "ours", "rival", "left" if ours > rival else "right") for rater in raters]
        with (tmp_path / "votes.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header, *rows, ("d", scenes[0], "ours", "rival", "tie")])
        return "--votes", tmp_path / "votes.csv", "--images", directory

    return write_files


def test_study_trains_a_scorer_of_the_chosen_criterion_without_a_worker(study):
    learnable, random = (train_scorer(study.slug, "--criterion", key, name=key) for key in ("looks", "fit"))

    assert learnable["low"] < learnable["accuracy"] <= learnable["high"]
    assert learnable["accuracy"] > 0.85 > 0.7 > learnable["condition_accuracy"]
    assert (learnable["rater_accuracy"], learnable["is_better_than_chance"]) == (1, True)
    assert not random["is_better_than_chance"]
    assert not Job.objects.exists()
    assert capture_command("models").count("no better than chance") == 1


def test_report_recommends_only_a_scorer_that_is_better_than_chance(study):
    learnable, random = (
        capture_command("train_scorer", study.slug, "--criterion", key, "--name", key) for key in ("looks", "fit")
    )

    assert 'scorer = "looks"' in learnable
    assert "no better than chance" in random
    assert "scorer =" not in random


def test_export_trains_the_same_scorer_as_its_study(study, tmp_path):
    (directory := tmp_path / "export").mkdir()
    list(write_exported_images(study, directory))
    for name in ("votes.csv", "stimuli.csv"):
        with (directory / name).open("w", encoding=ENCODING, newline="") as file:
            StudyExport(study, include_images=True).write_csv(name, file)
    arguments = "--votes", tmp_path / "export/votes.csv", "--images", tmp_path / "export"

    from_file = train_scorer(*arguments, "--criterion", "looks", name="file")

    from_study = train_scorer(study.slug, "--criterion", "looks")
    for key in ("accuracy", "low", "high", "rater_accuracy", "condition_accuracy", "vote_count", "image_count"):
        assert from_file[key] == pytest.approx(from_study[key])


def test_a_scorer_of_pooled_votes_is_marked_on_each_study_whose_raters_it_learned(write_vote_file, make_study):
    studies = [make_study(slug=slug, size=8) for slug in ("first", "second", "held-out")]
    for study in studies:
        store_counts(study, [(1, 2)])
    first, second = (study.raters.first().pseudonym for study in studies[:2])

    report = train_scorer(*write_vote_file(raters=[first, second, "worker-17"]))

    for study in studies:
        add_computed_metrics(COMMAND_LINE_ACTOR, study, ["taste"])
    assert [study.metrics.get().is_trained_on_study for study in studies] == [True, True, False]
    assert set(TrainedScorer.objects.get().rater_pseudonyms) == {first, second}
    assert first not in json.dumps(report)


def test_refit_decodes_no_image_and_notices_a_changed_one(write_vote_file, monkeypatch, tmp_path):
    arguments = write_vote_file()
    first = train_scorer(*arguments)
    assert (first["vote_count"], first["tie_count"], first["file"]) == (90, 1, "votes.csv")

    with monkeypatch.context() as patches:
        patches.delattr(vote_images, "read_image")
        assert train_scorer(*arguments, name="refit")["accuracy"] == first["accuracy"]

    # A pair of identical images teaches nothing, so its votes are omitted.
    shutil.copy(tmp_path / "images/ours/scene1.png", tmp_path / "images/Rival/scene1.png")
    assert train_scorer(*arguments, name="changed")["vote_count"] == 87


def test_vote_file_takes_the_column_options_of_analyze_and_a_zip(write_vote_file, tmp_path):
    arguments = write_vote_file(header=("who", "item", "one", "two", "pick"))[:3]
    archive = shutil.make_archive(tmp_path / "archive", "zip", tmp_path, "images")
    options = "--rater", "who", "--scene", "item", "--left", "one", "--right", "two", "--winner", "pick"

    assert train_scorer(*arguments, archive, *options)["rater_count"] == 3


def test_samples_of_one_prompt_are_one_scene_group(write_vote_file):
    scenes = [f"{prompt}_{sample}" for prompt in ("cat", "dog", "eel", "fox", "gnu", "hen") for sample in range(3)]

    assert train_scorer(*write_vote_file(scenes))["scene_group_count"] == 6


def test_image_that_every_scene_shares_prevents_holding_out_unless_it_is_blank(write_vote_file, tmp_path):
    arguments = write_vote_file()

    def share_image(pixels):
        simulate_features([compute_image_digest(pixels)])
        for path in tmp_path.glob("images/Rival/*.png"):
            Image.fromarray(pixels).save(path)

    share_image(np.arange(192, dtype=np.uint8).reshape(8, 8, 3))
    check_refusal("groups that share no image, and there are 1", *arguments)
    share_image(np.zeros((8, 8, 3), np.uint8))
    assert train_scorer(*arguments)["scene_group_count"] == 30


def test_condition_accuracy_is_that_of_always_choosing_the_better_condition(write_vote_file, tmp_path):
    arguments = write_vote_file()
    rows = [f"a,{scene},ours,rival,{'left' if index % 5 else 'right'}\n" for index, scene in enumerate(SCENES)]
    (tmp_path / "votes.csv").write_text("rater,scene,left,right,winner\n" + "".join(2 * rows))

    result = train_scorer(*arguments)

    assert (result["condition_accuracy"], result["rater_accuracy"]) == (0.8, None)


def test_constant_features_are_no_better_than_chance(write_vote_file, tmp_path):
    arguments = write_vote_file()
    seed_feature_cache(dict.fromkeys(map(get_digest, tmp_path.glob("images/*/*.png")), np.ones(1)))

    assert train_scorer(*arguments)["accuracy"] == 0.5


def test_backbone_computes_and_caches_a_missing_feature_row(write_vote_file, tmp_path):
    arguments = write_vote_file()
    default_storage.delete(key := get_features_key(get_digest(tmp_path / "images/ours/scene0.png")))

    train_scorer(*arguments)

    assert default_storage.exists(key)


def test_repeat_returns_the_scorer_and_other_votes_cannot_take_its_name(study):
    first = train_scorer(study.slug, "--criterion", "looks")

    assert train_scorer(study.slug, "--criterion", "looks") == first
    for criterion, name in (("fit", "taste"), ("looks", "TASTE")):
        with pytest.raises(CommandError, match="already a scorer taste"):
            train_scorer(study.slug, "--criterion", criterion, name=name)
    assert TrainedScorer.objects.get().sha256 == first["sha256"]


def check_refusal(message, *arguments, name="taste"):
    with pytest.raises(CommandError, match=message):
        train_scorer(*arguments, name=name)
    assert not TrainedScorer.objects.exists()
    assert {key.partition("/")[0] for key in list_keys(default_storage)} <= {"pictures"}


def test_invalid_request_on_a_study_stores_nothing(study, make_study, monkeypatch):
    arguments = study.slug, "--criterion", "looks"

    check_refusal("learns one criterion, and the votes have looks and fit", study.slug)
    check_refusal("no criterion 'taste'. Choose from looks, fit", study.slug, "--criterion", "taste")
    check_refusal("cannot name a scorer", *arguments, name="../taste")
    for name in ("realism", "flowers", "PSNR"):
        check_refusal("already a generator, a scorer or a metric", *arguments, name=name)
    check_refusal("apply only to --votes", *arguments, "--rater", "who")
    check_refusal("at least 50 votes that are not ties, and there are 0", make_study(slug="empty").slug)
    monkeypatch.setattr(training_votes, "MAX_IMAGE_COUNT", 59)
    check_refusal("at most 59 images, and there are 60", *arguments)
    set_sealed(study, "test", True)
    check_refusal("is sealed", *arguments)


def test_invalid_vote_file_stores_nothing(write_vote_file, tmp_path):
    check_refusal("at least 50 votes", *write_vote_file(SCENES[:10]))
    arguments = write_vote_file()

    check_refusal("needs the directory of its images", *arguments[:2])
    check_refusal("does not exist", *arguments[:3], tmp_path / "absent")
    check_refusal("no column of scenes", *arguments, "--scene", "none")
    check_refusal("They name none", *arguments, "--criterion", "looks")
    (tmp_path / "images/ours/scene3.png").write_bytes(b"not an image")
    check_refusal("ours/scene3.png is not a PNG", *arguments)
    write_images(tmp_path / "images", ["ours/scene3.jpg"])
    check_refusal("could both be ours/scene3", *arguments)
    for path in tmp_path.glob("images/ours/scene3.*"):
        path.unlink()
    check_refusal("lacks 1 of the 60 images that the votes compare: ours/scene3", *arguments)
