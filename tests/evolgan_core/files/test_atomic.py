import os
import stat

import pytest

from evolgan_core.files.atomic import write_atomically


def test_file_is_replaced_only_when_the_block_ends(tmp_path):
    (path := tmp_path / "output").write_bytes(b"old")

    with write_atomically(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"

    assert {child.name: child.read_bytes() for child in tmp_path.iterdir()} == {"output": b"new"}


def test_failed_block_keeps_the_old_file_and_leaves_no_temporary_file(tmp_path):
    (path := tmp_path / "output").write_bytes(b"old")

    with pytest.raises(KeyboardInterrupt), write_atomically(path):
        raise KeyboardInterrupt

    assert {child.name: child.read_bytes() for child in tmp_path.iterdir()} == {"output": b"old"}


@pytest.mark.parametrize(("options", "expected_mode"), [({}, 0o600), ({"mode": 0o666}, 0o644)])
def test_file_is_private_unless_a_mode_is_given(tmp_path, options, expected_mode):
    previous_umask = os.umask(0o022)
    try:
        with write_atomically(tmp_path / "output", **options):
            pass
    finally:
        os.umask(previous_umask)

    assert stat.S_IMODE((tmp_path / "output").stat().st_mode) == expected_mode
