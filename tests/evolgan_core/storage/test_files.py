import pytest

from evolgan_core.errors import UserError
from evolgan_core.storage.files import create_temporary_directory, get_local_copy, store_file


def test_local_copy_has_the_stored_content(tmp_path):
    (tmp_path / "weights").write_bytes(b"content")

    assert get_local_copy(store_file(tmp_path / "weights", "weights")).read_bytes() == b"content"


def test_temporary_directory_is_deleted_and_stripped_from_errors():
    with pytest.raises(UserError) as caught, create_temporary_directory() as directory:
        raise UserError(f"{directory}/a.zip is empty.", path=("archive",), code="empty")

    assert caught.value.errors == [(("archive",), "empty", "a.zip is empty.")]
    assert not directory.exists()
