import pytest

from console.computation_cache import ComputationCache


class Clock:
    def __init__(self):
        self.seconds, self.computed_seconds = 0, 0

    def compute_value(self):
        self.seconds += 1
        self.computed_seconds += 1
        return self.computed_seconds


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def cache(clock):
    return ComputationCache(
        ttl_seconds=60, max_entry_count=2, max_duty_cycle=0.1, burst_seconds=5, get_time=lambda: clock.seconds
    )


def test_value_is_computed_again_only_after_it_expires_or_is_evicted(cache, clock):
    assert [cache.get_or_compute(key, clock.compute_value) for key in "aabca"] == [1, 1, 2, 3, 4]
    clock.seconds += 60
    assert cache.get_or_compute("a", clock.compute_value) == 5


def test_distinct_keys_cannot_exceed_the_duty_cycle(cache, clock):
    for key in range(10_000):
        cache.get_or_compute(key, clock.compute_value)
        clock.seconds += 0.1

    assert 0.09 * clock.seconds < clock.computed_seconds <= 0.1 * clock.seconds + 6


def test_caller_gets_the_expired_value_or_none_during_another_computation(cache, clock):
    cache.get_or_compute("a", clock.compute_value)
    clock.seconds += 60

    values = cache.get_or_compute("b", lambda: [cache.get_or_compute(key, clock.compute_value) for key in "ac"])

    assert values == [1, None]


def test_failed_computation_is_charged(cache, clock):
    def raise_after_delay():
        clock.seconds += 30
        raise MemoryError

    with pytest.raises(MemoryError):
        cache.get_or_compute("a", raise_after_delay)

    assert cache.get_or_compute("a", clock.compute_value) is None
