import os
import zipfile

import pytest

from evolgan_core.errors import UserError
from evolgan_core.files.archives import list_entries


def test_zip_is_listed_with_composed_names_and_without_macos_metadata(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("top/cafe\u0301.png", "__MACOSX/top/._x.png", "top/.DS_Store"):
            archive.writestr(name, b"\0")

    with list_entries(tmp_path / "a.zip") as entries:
        assert [str(entry.path) for entry in entries] == ["top/caf\u00e9.png"]


def test_path_outside_the_archive_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("../a.png", "")

    with pytest.raises(UserError, match="leaves the archive"), list_entries(tmp_path / "a.zip"):
        pass


@pytest.mark.parametrize("has_utf8_flag", [False, True])
def test_zip_with_non_utf8_names_is_rejected(tmp_path, has_utf8_flag):
    placeholder = "ééé" if has_utf8_flag else "abcdef"
    with zipfile.ZipFile(path := tmp_path / "set.zip", "w") as archive:
        archive.writestr(f"{placeholder}/a.png", b"")
    path.write_bytes(path.read_bytes().replace(placeholder.encode(), "新方法".encode("gbk")))

    with pytest.raises(UserError, match="has file names that are not UTF-8"), list_entries(path):
        pass


def test_directory_with_a_non_utf8_name_is_rejected(tmp_path):
    try:
        (tmp_path / os.fsdecode(b"caf\xe9.png")).touch()
    except OSError:
        pytest.skip("needs a file system that allows such names")

    with pytest.raises(UserError, match="has a file name that is not UTF-8"), list_entries(tmp_path):
        pass
