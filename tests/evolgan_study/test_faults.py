import subprocess
import sys

import pytest

from tests.faults.__main__ import UNSHARE_COMMAND
from tests.support.processes import PROJECT_ROOT, build_environment


@pytest.mark.parametrize("deployment", ["embedded", pytest.param("scaled-out", marks=pytest.mark.scaled_out)])
def test_no_fault_loses_or_duplicates_a_vote_or_a_pair(deployment):
    if sys.platform != "linux" or subprocess.run([*UNSHARE_COMMAND, "true"]).returncode:
        pytest.skip("needs Linux's mount namespaces, for a small disk to fill")
    command = [sys.executable, "-m", "tests.faults", deployment, "--kills", "1"]

    result = subprocess.run(command, cwd=PROJECT_ROOT, env=build_environment(), capture_output=True, text=True)

    assert result.returncode == 0, result.stdout + result.stderr
    assert "Passed" in result.stdout
