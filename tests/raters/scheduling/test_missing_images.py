import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.core.management import CommandError
from django.urls import reverse

from analytics.votes.database import load_votes
from generation.runner import Runner
from raters.models import Trial, Vote
from raters.scheduling.missing_images import restore_all_repaired_pairs
from raters.scheduling.reservations import get_enrolment_status
from studies.images.storage import get_image_key, read_stored_file
from studies.models import Pair, Stimulus
from tests.support.rater_client import RaterClient, post_enrolment
from tests.support.transfers import capture_command, read_zip

pytestmark = pytest.mark.django_db(transaction=True)
IMAGES_WITH_REFERENCE = {"folder": "marsupials", "baseline": "original", "reference": "wombat"}
CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[:-20],
    "flipped bit": lambda content: content[:25] + bytes([content[25] ^ 1]) + content[26:],
}


def damage_image(digest, kind="flipped bit"):
    """Corrupt a stored image, and return its original content."""
    content = read_stored_file(get_image_key(digest))
    default_storage.save(get_image_key(digest), ContentFile(CORRUPTIONS[kind](content)))
    return content


def delete_image(digest):
    """Delete a stored image, and return its content."""
    content = read_stored_file(get_image_key(digest))
    default_storage.delete(get_image_key(digest))
    return content


def get_image_status_codes(rater_client, trial_token):
    return sorted(rater_client.fetch_image(trial_token, side).status_code for side in ("left", "right"))


@pytest.mark.parametrize("kind", CORRUPTIONS)
def test_pair_with_a_damaged_image_is_unavailable_until_seeding_repairs_it(make_study, kind):
    study = make_study(scenes=2, ratings_per_pair=1)
    rater_client, trial = RaterClient(study), Trial.objects.earliest("position")
    content = damage_image(trial.pair.a.digest, kind)

    assert 404 in get_image_status_codes(rater_client, trial.token)
    assert rater_client.answer_trials()["done"]
    assert "is missing or damaged" in study.events.latest("pk").text
    assert get_enrolment_status(study) == "held"

    make_study(scenes=2, ratings_per_pair=1)
    assert (read_stored_file(get_image_key(trial.pair.a.digest)), get_enrolment_status(study)) == (content, "open")


def test_seeding_renders_a_damaged_generated_image_again_from_its_latent(make_evolgan_study):
    study = make_evolgan_study(budgets=[2], seeds=2)
    Runner().run_due_jobs()
    stimulus = Stimulus.objects.filter(condition__is_baseline=True).first()
    content = damage_image(stimulus.digest)

    make_evolgan_study(budgets=[2], seeds=2)
    Runner().run_due_jobs()

    assert read_stored_file(get_image_key(stimulus.digest)) == content
    assert study.waves.count() == 1


def test_enrolment_attempt_detects_a_repaired_image(make_study):
    study = make_study(scenes=2, ratings_per_pair=1)
    rater_client, trial = RaterClient(study), Trial.objects.earliest("position")
    content = damage_image(trial.pair.a.digest)
    get_image_status_codes(rater_client, trial.token)
    rater_client.answer_trials()
    assert 'data-retries="held"' in post_enrolment(study).text

    default_storage.save(get_image_key(trial.pair.a.digest), ContentFile(content))

    assert post_enrolment(study).status_code == 302


def test_damaged_image_is_reported_and_never_copied(make_study, admin_client, tmp_path):
    study, stimulus = make_study(), Stimulus.objects.first()
    damage_image(stimulus.digest)
    key = get_image_key(stimulus.digest)

    assert stimulus.digest in capture_command("backup", tmp_path / "backup.zip")
    assert f"files/{key}" not in read_zip(tmp_path / "backup.zip")
    for arguments in (
        ("pack", study.slug, tmp_path / "a.zip"),
        ("export", study.slug, "--pictures", "--out", tmp_path / "out"),
    ):
        with pytest.raises(CommandError, match=stimulus.digest):
            capture_command(*arguments)
    assert admin_client.get(reverse("stimulus", args=[study.slug, stimulus.pk])).status_code == 404


@pytest.mark.parametrize(("scenes", "expected_vote_count"), [(12, 4), (6, 3)])
def test_trial_with_a_missing_image_is_replaced_if_another_pair_is_available(make_study, scenes, expected_vote_count):
    rater_client = RaterClient(
        make_study(scenes=scenes, trials_per_rater=4, rating={"practice": 1, "checks": 1, "repeats": 2})
    )
    rater_client.answer_trials(1)
    trial = Trial.objects.filter(kind="counted").earliest("position")
    delete_image(trial.pair.b.digest)

    assert 404 in get_image_status_codes(rater_client, trial.token)

    assert all(get_image_status_codes(rater_client, token) == [200, 200] for token in rater_client.get_trial_tokens())
    assert rater_client.answer_trials()["done"]
    rows = list(Trial.objects.order_by("position").values_list("position", "kind"))
    assert rows == list(enumerate(rater_client.rater.blocks.get().trial_kinds))
    assert Vote.objects.filter(trial__kind="counted").count() == expected_vote_count
    assert not trial.pair.trials.exists()


def test_pair_with_a_missing_image_keeps_its_votes_and_is_restored_after_repair(make_study):
    study = make_study(scenes=2, ratings_per_pair=3)
    finished_client, affected_client, preloaded_client = (RaterClient(study) for _ in range(3))
    finished_client.answer_trials()
    trial = Trial.objects.get(token=affected_client.get_trial_tokens()[0])
    content = delete_image(trial.pair.a.digest)

    get_image_status_codes(affected_client, trial.token)

    assert affected_client.answer_trials()["done"]
    assert preloaded_client.answer_trials()["done"]
    assert len(load_votes(study).all_votes) == 5
    assert get_image_key(trial.pair.a.digest) in study.events.latest("pk").text
    restore_all_repaired_pairs()
    assert get_enrolment_status(study) == "held"

    default_storage.save(get_image_key(trial.pair.a.digest), ContentFile(content))
    restore_all_repaired_pairs()
    assert get_enrolment_status(study) == "open"
    assert Pair.objects.values_list("assignment_count", "image_missing").get(pk=trial.pair_id) == (2, False)


def test_missing_reference_image_makes_its_pair_unavailable(make_study):
    study = make_study(conditions=3, scenes=3, trials_per_rater=2, images=[IMAGES_WITH_REFERENCE])
    rater_client = RaterClient(study)
    trial = Trial.objects.get(token=rater_client.get_trial_tokens()[0])
    delete_image(trial.pair.scene.references[0])

    assert rater_client.fetch_image(trial.token, "reference").status_code == 404

    restore_all_repaired_pairs()
    assert len(set(rater_client.get_trial_tokens()) - {trial.token}) == 2
    assert Pair.objects.get(image_missing=True) == trial.pair


def test_storage_without_any_image_is_an_outage_and_discards_no_trial(make_study):
    rater_client = RaterClient(make_study())
    tokens = rater_client.get_trial_tokens()
    for digest in Stimulus.objects.values_list("digest", flat=True):
        delete_image(digest)

    assert get_image_status_codes(rater_client, tokens[0]) == [503, 503]
    assert rater_client.get_trial_tokens() == tokens
