import json

from django.core.files.uploadedfile import SimpleUploadedFile

from generation.models import Job, Upload


def post_directory(client, index, content):
    index_file = SimpleUploadedFile("index.json", json.dumps(index).encode())
    return client.post("/pictures/", {"name": "x", "file": SimpleUploadedFile("a", content), "index": index_file})


def test_directory_upload_cannot_name_a_path_outside_itself(admin_client):
    response = post_directory(admin_client, [["a/../../x.png", 3]], b"abc")

    assert "a path that leaves the archive" in response.text


def test_directory_upload_must_match_its_index(admin_client):
    response = post_directory(admin_client, [["a/ours/x.png", 4]], b"abc")

    (message,) = response.context["form"].non_field_errors()
    assert "upload is incomplete" in message
    assert not Upload.objects.exists()


def test_missing_file_is_a_form_error(admin_client):
    response = admin_client.post("/pictures/", {"name": "x"})

    assert response.context["form"].errors == {"__all__": ["Choose what to upload."]}


def test_service_error_marks_the_field_that_its_path_names(admin_client):
    form = {"name": "flowers", "file": SimpleUploadedFile("g.pt", b"abc")}

    response = admin_client.post("/datasets/add/checkpoint/", form)

    assert list(response.context["form"].errors) == ["name"]
    assert "There is already a dataset flowers" in response.text
    assert not Job.objects.exists()
