"""Measure the elapsed time, the CPU time and the peak memory of a call or a child process."""

import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

SAMPLE_INTERVAL_SECONDS = 0.02
# Listing a process's descendants reads the whole process table, so it is done once in this many samples.
SAMPLES_PER_LISTING = 10
MAX_RSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def _get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_call(action: Callable[[], object]) -> Usage:
    """The memory is this process's peak minus its size before the call, so call this in a fresh fork."""
    initial_bytes = psutil.Process().memory_info().rss
    start_time, start_cpu_seconds = time.perf_counter(), time.process_time() + _get_child_cpu_seconds()
    action()
    seconds, end_cpu_seconds = time.perf_counter() - start_time, time.process_time() + _get_child_cpu_seconds()
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * MAX_RSS_UNIT_BYTES
    return Usage(seconds, end_cpu_seconds - start_cpu_seconds, max(0, peak_bytes - initial_bytes) / 1e6)


def measure_process(
    command: Sequence[str], variables: Mapping[str, object], is_ready: Callable[[str], object] | None = None
) -> Usage:
    """The CPU time and the memory include descendants. `variables` are added to the environment.

    With `is_ready`, the process is timed until `is_ready(output)` is true, and is then interrupted.
    """
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    with tempfile.NamedTemporaryFile("a") as log_file:
        log_path = Path(log_file.name)
        start_time, start_cpu_seconds = time.perf_counter(), _get_child_cpu_seconds()
        process = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=log_file, stderr=log_file, env=environment)
        try:
            peak_bytes = _sample_peak_bytes(process, lambda: is_ready and is_ready(log_path.read_text()))
            seconds, is_running = time.perf_counter() - start_time, process.poll() is None
        finally:
            if process.poll() is None:
                process.send_signal(signal.SIGTERM)
                process.wait()
        if not is_running and (process.returncode or is_ready):
            output = re.sub(r"\s+", " ", log_path.read_text())[-1000:]
            raise RuntimeError(f"{' '.join(command)} exited with status {process.returncode}: {output}")
    return Usage(seconds, _get_child_cpu_seconds() - start_cpu_seconds, peak_bytes / 1e6)


def _sample_peak_bytes(process: psutil.Popen, should_stop: Callable[[], object]) -> int:
    """ru_maxrss is of no use here: a child inherits its parent's peak, and descendants' peaks are not summed."""
    peak_bytes, sample_count, descendants = 0, 0, []
    while process.poll() is None and not should_stop():
        sample_count += 1
        total_bytes = 0
        with suppress(psutil.NoSuchProcess):
            descendants = descendants if sample_count % SAMPLES_PER_LISTING else process.children(recursive=True)
        for member in (process, *descendants):
            with suppress(psutil.NoSuchProcess):
                total_bytes += member.memory_info().rss
        peak_bytes = max(peak_bytes, total_bytes)
        time.sleep(SAMPLE_INTERVAL_SECONDS)
    return peak_bytes
