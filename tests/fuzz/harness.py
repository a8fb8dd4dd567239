"""Feed seeded mutations to a reader, each under a memory limit and a CPU time limit.

EVOLGAN_FUZZ_ROUNDS multiplies the number of cases, and EVOLGAN_FUZZ_SEED selects different ones.
"""

import os
import random
import resource
import signal
import traceback
from collections import Counter
from contextlib import contextmanager
from functools import partial

import psutil
from django.core.management import CommandError

from evolgan_core.errors import UserError

ROUND_COUNT, SEED = int(os.environ.get("EVOLGAN_FUZZ_ROUNDS", 1)), os.environ.get("EVOLGAN_FUZZ_SEED", "0")
MAX_EXTRA_MEMORY_BYTES = 2 * 2**30
# CPU time rather than elapsed time, so that a loaded machine does not exceed it.
MAX_CPU_SECONDS = 30
MAX_MESSAGE_LENGTH = 20_000


class CpuTimeExceeded(BaseException):
    """Not an Exception, which a reader could catch and convert to a UserError."""


@contextmanager
def limit_resources():
    def raise_timeout(*_):
        raise CpuTimeExceeded

    limits, handler = resource.getrlimit(resource.RLIMIT_AS), signal.signal(signal.SIGPROF, raise_timeout)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + MAX_EXTRA_MEMORY_BYTES, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
        resource.setrlimit(resource.RLIMIT_AS, limits)


def get_error_message(function):
    """Return the message of the user error that `function` raises, or None. Memory exhaustion is re-raised."""
    try:
        with limit_resources():
            function()
    except (UserError, CommandError) as error:
        cause = error
        while cause:
            if isinstance(cause, MemoryError) or "allocate memory" in str(cause):
                raise MemoryError from error
            cause = cause.__cause__ or cause.__context__
        assert 0 < len(str(error)) < MAX_MESSAGE_LENGTH  # noqa: PT017
        return str(error)
    return None


def run_fuzz_cases(case_count, read_input, get_state=lambda: None):
    """`read_input(rng)` generates an input and reads it. A rejected input must not change `get_state()`."""
    outcome_counts, failures = Counter(), {}
    for index in range(case_count * ROUND_COUNT):
        rng, initial_state = random.Random(f"{SEED}/{index}"), get_state()
        try:
            message = get_error_message(partial(read_input, rng))
            assert not message or get_state() == initial_state, f"A rejected input changed the state: {message}"
            outcome_counts["rejected" if message else "accepted"] += 1
        except (Exception, CpuTimeExceeded) as error:
            location = traceback.extract_tb(error.__traceback__)[-1][:2]
            lines = traceback.format_exception(error, limit=-6)
            failures.setdefault((type(error), location), f"Case {index}: {''.join(lines)[-2500:]}")
    print(dict(outcome_counts))
    assert not failures, "\n".join(failures.values())
    # With one outcome only, the mutations are either ineffective or all fail the first check.
    assert outcome_counts.keys() == {"accepted", "rejected"}
