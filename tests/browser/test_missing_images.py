from django.core.files.storage import default_storage

from raters.models import Vote
from studies.images.storage import get_image_key
from studies.models import Stimulus


def test_rater_finishes_although_two_images_are_missing(rating_page, make_study):
    study = make_study(scenes=6)
    for stimulus in Stimulus.objects.filter(condition__is_baseline=True)[:2]:
        default_storage.delete(get_image_key(stimulus.digest))

    rating_page.start_study(study).choose_side(times=4)

    rating_page.expect_finished()
    assert Vote.objects.count() == 4
