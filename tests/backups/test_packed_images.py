"""Every stored encoding passes through backups and packs, and no trace of another encoder reaches a rater."""

import io
import zipfile

import numpy as np
import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.core.management import CommandError
from PIL import Image, PngImagePlugin

from backups import packed_images
from backups.importing import import_study
from backups.stored_files import list_keys
from console.permissions import COMMAND_LINE_ACTOR
from console.services.seeding import seed_study
from evolgan_core.errors import UserError
from evolgan_core.files.encodings import Encoding
from evolgan_core.files.jpeg import parse_jpeg
from studies.images.storage import append_checksum, get_image_key, read_encoded_image, read_image_pixels
from studies.lifecycle import open_study
from studies.models import Stimulus, Study
from studies.spec.toml import parse_spec
from tests.support.rater_client import RaterClient
from tests.support.transfers import capture_command, clear_installation, clear_storage, read_zip, write_zip

SCENE_COUNT = 3
LOSSLESS_ENCODINGS = [Encoding.WEBP, Encoding.PNG]
pytestmark = pytest.mark.usefixtures("isolated_storage")


@pytest.fixture
def seed_encoded_study(db, tmp_path):
    """Return a function that seeds a study whose storage has one file of each image, in `encoding`."""

    def create_study(encoding):
        rng, suffix = np.random.default_rng(0), "jpg" if encoding == Encoding.JPEG else "png"
        for condition in ("original", "ours"):
            (directory := tmp_path / "renders" / condition).mkdir(parents=True)
            for index, pixels in enumerate(rng.integers(256, size=(SCENE_COUNT, 3, 3, 3), dtype=np.uint8)):
                Image.fromarray(pixels).resize((24, 16)).save(directory / f"scene{index}.{suffix}")
        images = [{"folder": "renders", "baseline": "original"}]
        spec = parse_spec({"slug": "encoded", "trials_per_rater": SCENE_COUNT, "images": images})
        study = seed_study(COMMAND_LINE_ACTOR, spec, tmp_path).study
        if encoding == Encoding.PNG:
            Study.objects.update(image_encoding=encoding)
            for digest in get_digests():
                read_encoded_image(digest, encoding)
                default_storage.delete(get_image_key(digest, Encoding.WEBP))
        assert set(read_stored_files()) == {get_image_key(digest, encoding) for digest in get_digests()}
        return study

    return create_study


def get_digests(**filters):
    return sorted(set(Stimulus.objects.filter(**filters).values_list("digest", flat=True)))


def read_stored_files():
    return {key: default_storage.open(key).read() for key in list_keys(default_storage)}


def pack_members(directory):
    capture_command("pack", "encoded", directory / "study.zip")
    return read_zip(directory / "study.zip")


def import_members(members, directory):
    """Import into empty storage, which would otherwise keep its own files."""
    clear_storage()
    capture_command("import", write_zip(directory / "altered.zip", members), "--slug", "copy")
    return Study.objects.get(slug="copy")


def encode_stored_file(digest, encoding, **options):
    """Return what a site with another encoder, or with other settings, would have stored."""
    Image.fromarray(read_image_pixels(digest)).save(buffer := io.BytesIO(), encoding.name, **options)
    return buffer.getvalue() if encoding == Encoding.PNG else append_checksum(buffer.getvalue())


def get_served_images(study):
    open_study(study, "test")
    client = RaterClient(study)
    responses = [client.fetch_image(token, side) for token in client.get_trial_tokens() for side in ("left", "right")]
    return {(response["Content-Type"], response.content) for response in responses}


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("encoding", Encoding)
def test_pack_and_backup_carry_the_files_unchanged(seed_encoded_study, encoding, tmp_path):
    study = seed_encoded_study(encoding)
    expected_files, members = read_stored_files(), pack_members(tmp_path)
    assert "lost or damaged" not in capture_command("backup", tmp_path / "backup.zip")
    expected_images = get_served_images(study)

    copy = import_members(members, tmp_path)
    assert (copy.image_encoding, read_stored_files()) == (encoding, expected_files)
    assert get_served_images(copy) == expected_images

    clear_installation()
    capture_command("restore", tmp_path / "backup.zip")
    assert (Study.objects.get().image_encoding, read_stored_files()) == (encoding, expected_files)


@pytest.mark.parametrize("encoding", LOSSLESS_ENCODINGS)
def test_import_encodes_only_a_sample_of_each_condition(seed_encoded_study, encoding, tmp_path, monkeypatch):
    seed_encoded_study(encoding)
    members, encodings, encode_lossless = pack_members(tmp_path), [], packed_images.encode_lossless

    def record_encoding(pixels, encoding):
        encodings.append(encoding)
        return encode_lossless(pixels, encoding)

    monkeypatch.setattr(packed_images, "SAMPLE_SIZE", 1)
    for module_name in ("backups.packed_images", "studies.images.storage"):
        monkeypatch.setattr(f"{module_name}.encode_lossless", record_encoding)

    import_members(members, tmp_path)

    assert encodings == [encoding] * 2


@pytest.mark.parametrize("encoding", LOSSLESS_ENCODINGS)
def test_condition_from_another_encoder_is_encoded_again(seed_encoded_study, encoding, tmp_path, monkeypatch):
    seed_encoded_study(encoding)
    expected_files, members = read_stored_files(), pack_members(tmp_path)
    for digest in get_digests(condition__label="ours"):
        name = f"files/{get_image_key(digest, encoding)}"
        original, members[name] = members[name], encode_stored_file(digest, encoding, lossless=True, compress_level=0)
        assert members[name] != original
    monkeypatch.setattr(packed_images, "SAMPLE_SIZE", 1)

    import_members(members, tmp_path)

    assert read_stored_files() == expected_files


def test_jpeg_with_other_headers_makes_the_study_lossless(seed_encoded_study, tmp_path):
    seed_encoded_study(Encoding.JPEG)
    members, digest = pack_members(tmp_path), get_digests()[0]
    content = read_encoded_image(digest, Encoding.JPEG)
    # An unused quantisation table changes the headers, and not the pixels.
    marked_content = parse_jpeg(content[:2] + b"\xff\xdb\0\x43\3" + b"\1" * 64 + content[2:]).serialize()
    members[f"files/{get_image_key(digest, Encoding.JPEG)}"] = append_checksum(marked_content)

    copy = import_members(members, tmp_path)

    assert all(default_storage.exists(get_image_key(digest, Encoding.WEBP)) for digest in get_digests())
    assert {content_type for content_type, _ in get_served_images(copy)} == {"image/webp"}


@pytest.mark.parametrize("encoding", Encoding)
def test_import_rejects_metadata_and_trailing_data_and_stores_nothing(seed_encoded_study, encoding, tmp_path):
    seed_encoded_study(encoding)
    members, digest = pack_members(tmp_path), get_digests()[-1]
    content = read_encoded_image(digest, encoding)
    if encoding == Encoding.JPEG:
        tagged_file = append_checksum(content[:2] + b"\xff\xfe\0\6ours" + content[2:])
    else:
        (text_chunks := PngImagePlugin.PngInfo()).add_text("method", "ours")
        tagged_file = encode_stored_file(digest, encoding, lossless=True, xmp=b"ours", pnginfo=text_chunks)

    for altered_file in (tagged_file, append_checksum(content + b"ours")):
        with pytest.raises(CommandError, match=f"{digest}.{encoding} is not a stored image: it has metadata"):
            import_members(members | {f"files/{get_image_key(digest, encoding)}": altered_file}, tmp_path)
        assert (read_stored_files(), Study.objects.count()) == ({}, 1)


def test_pack_replaces_a_damaged_file_with_one_in_another_encoding(seed_encoded_study, tmp_path):
    seed_encoded_study(Encoding.PNG)
    expected_files, digest = read_stored_files(), get_digests()[0]
    read_encoded_image(digest, Encoding.WEBP)
    default_storage.save(key := get_image_key(digest, Encoding.PNG), ContentFile(expected_files[key][:-20]))

    import_members(pack_members(tmp_path), tmp_path)

    assert read_stored_files().items() > expected_files.items()


def test_import_rejects_a_file_that_changes_after_its_verification(seed_encoded_study, tmp_path):
    seed_encoded_study(Encoding.JPEG)
    pack_members(tmp_path)
    with zipfile.ZipFile(tmp_path / "study.zip") as archive:
        archive.extractall(tmp_path / "extracted")
    clear_storage()

    def overwrite_verified_files(step, completed_count, total_count):
        if (step, completed_count) == ("Checking images", total_count):
            for path in tmp_path.glob("extracted/files/**/*.jpg"):
                path.write_bytes(append_checksum(b"ours"))

    with pytest.raises(UserError, match="changed during the import"):
        import_study(tmp_path / "extracted", "test", "copy", overwrite_verified_files)

    assert (read_stored_files(), Study.objects.count()) == ({}, 1)
