"""Run another benchmark on PostgreSQL, Redis and a bucket, all started here on loopback.

python -m benchmarks.scaled_out [--no-bucket] NAME [ITS OPTIONS]
"""

import argparse
import subprocess
import sys
from pathlib import Path

from tests.support.processes import build_environment
from tests.support.services import Services


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--no-bucket", action="store_true", help="store the images on the local disk")
    parser.add_argument("name")
    parser.add_argument("options", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    # Not under /tmp, which may be a tmpfs on which a commit costs nothing.
    with Services(Path("/var/tmp"), durable=True) as services:
        variables = services.create_installation() | ({"EVOLGAN_STORAGE_URL": ""} if arguments.no_bucket else {})
        command = [sys.executable, "-m", f"benchmarks.{arguments.name}", *arguments.options]
        return subprocess.run(command, env=build_environment(**variables, EVOLGAN_BENCHMARK_SERVICES=1)).returncode


if __name__ == "__main__":
    sys.exit(main())
