"""Checkpoints that users add, from their files to their first images."""

import numpy as np
import pytest
import torch
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError

from generation.datasets.loading import load_objective
from generation.models import Dataset, Job
from generation.runner import Runner
from tests.support.checkpoints import create_tiny_dcgan
from tests.support.transfers import capture_command

pytestmark = pytest.mark.django_db(transaction=True)


def add_by_command(client, path, name):
    """Return the error message, or "" if the dataset was added."""
    try:
        capture_command("models", "add", path, "--name", name)
    except CommandError as error:
        return str(error)
    return ""


def add_by_upload(client, path, name):
    client.post("/datasets/add/checkpoint/", {"name": name, "file": SimpleUploadedFile(path.name, path.read_bytes())})
    Runner().run_due_jobs()
    return Job.objects.latest("pk").error


@pytest.mark.embedded
@pytest.mark.parametrize("add_checkpoint", [add_by_command, add_by_upload])
def test_each_reference_checkpoint_gives_the_expected_images(reference_directory, admin_client, add_checkpoint):
    paths = [path for path in (reference_directory / "checkpoints").iterdir() if path.suffix in (".pkl", ".pt", ".pth")]

    for path in paths:
        assert add_checkpoint(admin_client, path, path.stem) == ""
        expected = np.load(path.with_suffix(".expected.npz"))
        generator = load_objective(path.stem, "", class_label=1 if "conditional" in path.stem else None).generator
        np.testing.assert_allclose(generator(expected["z"]).cpu(), expected["image"], rtol=0, atol=1e-4)

    assert Dataset.objects.count() == 6


@pytest.mark.parametrize("add_checkpoint", [add_by_command, add_by_upload])
def test_checkpoint_with_a_bad_crc_is_not_added(admin_client, tmp_path, add_checkpoint):
    checkpoint, path = create_tiny_dcgan(), tmp_path / "model.pth"
    torch.save(checkpoint, path)
    weight_bytes = checkpoint["netG"]["formatLayer.weight"].numpy().tobytes()
    path.write_bytes(path.read_bytes().replace(weight_bytes, bytes(len(weight_bytes))))

    assert "model/data/0 fails its CRC check" in add_checkpoint(admin_client, path, "mine")
    assert not Dataset.objects.exists()
