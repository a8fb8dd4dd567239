from pathlib import Path

import pytest
from django.core.exceptions import PermissionDenied

from console.permissions import Actor
from console.services import datasets, local_models
from generation.engine.catalogue import get_scorer_cards
from generation.models import Dataset, Job, Training
from studies.models import Event


@pytest.mark.parametrize(
    ("service", "arguments"),
    [
        (datasets.request_missing_samples, {}),
        (datasets.add_catalogue_dataset, {"name": "cats"}),
        (datasets.download_weights, {"card": get_scorer_cards()["realism"]}),
        (datasets.upload_checkpoint, {"name": "mine", "path": Path("missing.pt")}),
        (
            datasets.start_training,
            {"name": "mine", "archive": Path("missing.zip"), "recipe": "fastgan", "size": 64, "minutes": 1},
        ),
        (datasets.finish_training_early, {"training": Training(name="mine")}),
        (datasets.delete_dataset, {"dataset": Dataset(name="mine")}),
        (local_models.add_checkpoint, {"name": "mine", "source": "missing.pt"}),
        (
            local_models.train_dataset,
            {"name": "mine", "source": Path("missing"), "recipe": "fastgan", "size": 64, "minutes": 1},
        ),
        (local_models.render_sample_sheet, {"dataset": "flowers", "truncation": None, "class_label": None}),
        (local_models.score_sharp_and_blurred, {"scorer": "realism"}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_service_requires_an_admin(django_user_model, service, arguments):
    researcher = Actor.from_user(django_user_model.objects.create(username="researcher"))

    with pytest.raises(PermissionDenied):
        service(researcher, **arguments)

    assert not Job.objects.exists()
    assert not Event.objects.exists()


def test_add_catalogue_dataset_logs_its_actor(admin_user):
    datasets.add_catalogue_dataset(Actor.from_user(admin_user), "cats")

    assert Event.objects.values_list("actor", "text").get() == ("admin", "Added cats from the catalogue.")
