"""Bound the pixels that the threads of an import hold at once, and with them its memory."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from evolgan_core.files.images import PixelReservation

# Encoding takes about 30 bytes per pixel. A larger image is processed alone.
MAX_CONCURRENT_PIXELS = 4096 * 4096
MAX_THREAD_COUNT = 4


class PixelBudget:
    def __init__(self) -> None:
        self._reserved_count, self._largest_count = 0, 1
        self._condition = threading.Condition()

    def map_in_threads[T, R](self, function: Callable[[T], R], items: Sequence[T]) -> Generator[R]:
        """Yield the results in order. The first item runs alone, and its size sets the number of threads.

        A thread that could only wait would still cost memory, since glibc keeps up to 64 MB that each has freed.
        """
        for batch in (items[:1], items[1:]):
            pool = ThreadPoolExecutor(min(MAX_THREAD_COUNT, MAX_CONCURRENT_PIXELS // self._largest_count))
            try:
                yield from pool.map(function, batch)
            finally:
                pool.shutdown(cancel_futures=True)

    @contextmanager
    def open_reservation(self) -> Iterator[PixelReservation]:
        """Yield a function that blocks until it has reserved a pixel count, in place of the previous one."""
        held_count = 0

        def reserve_pixels(pixel_count: int) -> None:
            nonlocal held_count
            pixel_count = min(pixel_count, MAX_CONCURRENT_PIXELS)
            with self._condition:
                # Released first, so that no waiting thread holds a part of the budget.
                self._reserved_count -= held_count
                self._condition.notify_all()
                self._condition.wait_for(lambda: self._reserved_count + pixel_count <= MAX_CONCURRENT_PIXELS)
                self._reserved_count += pixel_count
                held_count, self._largest_count = pixel_count, max(self._largest_count, pixel_count)

        try:
            yield reserve_pixels
        finally:
            reserve_pixels(0)
