import io

import pytest

from evolgan_core.files.ranges import open_range


def test_a_range_exposes_no_byte_outside_it(tmp_path):
    (path := tmp_path / "batch").write_bytes(b"before" + b"0123456789" + b"after")

    with open_range(path, 6, 10) as file:
        assert (file.read(3), file.read(), file.read()) == (b"012", b"3456789", b"")
        assert (file.seek(-2, io.SEEK_END), file.read(5)) == (8, b"89")
        assert (file.seek(12), file.read()) == (12, b"")
        with pytest.raises(OSError, match="Cannot seek"):
            file.seek(-11, io.SEEK_END)
