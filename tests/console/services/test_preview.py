import pytest
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied

from console.permissions import COMMAND_LINE_ACTOR, Actor
from console.services.preview import load_preview_image, plan_preview_block
from raters.models import Rater, Trial
from studies.models import Pair


def test_preview_shows_real_pairs_and_stores_nothing(make_study, admin_client):
    study = make_study(opened=False, trials_per_rater=5, rating={"practice": 1, "checks": 1})
    url = admin_client.post(study.get_absolute_url() + "preview/").url

    trials = admin_client.post(url + "upcoming").json()["trials"]

    assert len(trials) == 7
    assert admin_client.get(f"{url}{trials[0]['token']}/left.png").content.startswith(b"RIFF")
    assert not any([Rater.objects.count(), Trial.objects.count(), Pair.objects.filter(assignment_count__gt=0).count()])


def test_preview_requires_access_to_the_study(make_study):
    study, outsider = make_study(), Actor.from_user(User.objects.create_user("outsider"))
    progress, _ = plan_preview_block(COMMAND_LINE_ACTOR, study)

    with pytest.raises(PermissionDenied):
        plan_preview_block(outsider, study)
    with pytest.raises(PermissionDenied):
        load_preview_image(outsider, study, progress.upcoming_trials[0][1], "left")


def test_preview_token_is_valid_only_unaltered_and_for_its_own_study(make_study):
    study, other_study = make_study(), make_study(slug="other")
    progress, _ = plan_preview_block(COMMAND_LINE_ACTOR, study)
    _, token = progress.upcoming_trials[0]

    assert load_preview_image(COMMAND_LINE_ACTOR, study, token, "left").startswith(b"RIFF")
    assert load_preview_image(COMMAND_LINE_ACTOR, study, token + "0", "left") is None
    assert load_preview_image(COMMAND_LINE_ACTOR, other_study, token, "left") is None
