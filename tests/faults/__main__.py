"""Inject every fault that an installation must tolerate, while raters vote and workers generate pairs."""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import django

from tests.faults.deployments import EmbeddedDeployment, ScaledOutDeployment

DEPLOYMENTS = {"embedded": EmbeddedDeployment, "scaled-out": ScaledOutDeployment}
# The disk that is filled is a small tmpfs. It is mounted in a private namespace, so it is removed on exit.
UNSHARE_COMMAND = ["unshare", "--mount", *(["--map-current-user", "--keep-caps"] if os.geteuid() else [])]
MOUNT_SCRIPT = 'mount -t tmpfs -o size=600m,mode=711 faults "$1" && shift && exec "$@"'


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("deployment", choices=DEPLOYMENTS)
    parser.add_argument("--kills", type=int, default=20, help="how often to kill the web server and the worker")
    parser.add_argument("--seed", type=int, default=0, help="selects the targets and the timing of the faults")
    parser.add_argument("--log-file", type=Path, help="write the output of the site and the workers to this file")
    parser.add_argument("--mount-point", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.mount_point:
        with tempfile.TemporaryDirectory(prefix="evolgan-faults-") as mount_point:
            inner_command = [sys.executable, "-m", "tests.faults", *sys.argv[1:], "--mount-point", mount_point]
            signal.signal(signal.SIGINT, lambda *_: None)  # The child also receives it, and must exit first.
            result = subprocess.run([*UNSHARE_COMMAND, "sh", "-c", MOUNT_SCRIPT, "sh", mount_point, *inner_command])
            sys.exit(result.returncode)

    # Stop the deployment's processes, and write the log file, if the run is terminated.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with DEPLOYMENTS[arguments.deployment](arguments.mount_point) as deployment:
        os.environ.update(deployment.get_variables("observer"), DJANGO_SETTINGS_MODULE="evolgan_study.settings")
        django.setup()
        from tests.faults.scenario import FaultScenario  # noqa: PLC0415 (It requires django.setup().)

        try:
            FaultScenario(deployment, random.Random(arguments.seed)).run(arguments.kills)
        finally:
            if arguments.log_file:
                arguments.log_file.write_text(deployment.read_logs())


if __name__ == "__main__":
    main()
