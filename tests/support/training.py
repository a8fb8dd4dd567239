"""Start trainings through the console or the queue."""

import io
import shutil
import zipfile
from pathlib import Path

from django.core.files.uploadedfile import SimpleUploadedFile

from generation.training.services import request_training


def create_zip_upload(directory):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path in directory.iterdir():
            archive.write(path, path.name)
    return SimpleUploadedFile("holiday.zip", content.getvalue())


def post_training(client, directory, **fields):
    form = {"name": "blobs", "size": 64, "minutes": 60, "recipe": "fastgan", "licence": "CC0", **fields}
    return client.post("/datasets/add/photographs/", {"file": create_zip_upload(directory), **form})


def queue_training(directory):
    """Queue an hour of training on the photographs in `directory`, and return the Training."""
    archive = Path(shutil.make_archive(directory, "zip", directory))
    return request_training("blobs", archive, "", "", "fastgan", 64, minutes=60)
