"""A cache for results that anonymous requests cause to be computed. It bounds their memory and their processor time."""

import threading
import time
from collections.abc import Callable, Hashable


class ComputationCache[Value]:
    """Computes one value at a time, and never makes a caller wait for another caller's computation.

    A token bucket limits computing to `max_duty_cycle` of the elapsed time, after a burst of `burst_seconds`. While the
    bucket is empty, callers get the expired value, or None if there is none.
    """

    def __init__(
        self,
        *,
        ttl_seconds: float,
        max_entry_count: int,
        max_duty_cycle: float,
        burst_seconds: float,
        get_time: Callable[[], float] = time.monotonic,
    ) -> None:
        self._ttl_seconds, self._max_entry_count = ttl_seconds, max_entry_count
        self._max_duty_cycle, self._burst_seconds, self._get_time = max_duty_cycle, burst_seconds, get_time
        # (expiry time, value), in the order computed. Only the holder of the lock writes.
        self._entries: dict[Hashable, tuple[float, Value]] = {}
        self._lock = threading.Lock()
        self._available_seconds, self._refill_time = burst_seconds, get_time()

    def get_or_compute(self, key: Hashable, compute_value: Callable[[], Value]) -> Value | None:
        expiry_time, value = self._entries.get(key, (None, None))
        is_fresh = expiry_time is not None and self._get_time() < expiry_time
        if is_fresh or not self._lock.acquire(blocking=False):
            return value
        try:
            start_time = self._get_time()
            refill_seconds = (start_time - self._refill_time) * self._max_duty_cycle
            self._available_seconds = min(self._burst_seconds, self._available_seconds + refill_seconds)
            self._refill_time = start_time
            if self._available_seconds <= 0:
                return value
            try:
                value = compute_value()
            finally:
                # A computation that fails is charged too.
                self._available_seconds -= self._get_time() - start_time
            self._store_value(key, value)
            return value
        finally:
            self._lock.release()

    def _store_value(self, key: Hashable, value: Value) -> None:
        self._entries.pop(key, None)
        self._entries[key] = (self._get_time() + self._ttl_seconds, value)
        if len(self._entries) > self._max_entry_count:
            del self._entries[next(iter(self._entries))]
