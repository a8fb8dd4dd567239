import threading

import pytest

from studies.images.pixel_budget import MAX_CONCURRENT_PIXELS, PixelBudget


@pytest.mark.parametrize("pixel_count", [MAX_CONCURRENT_PIXELS, 4 * MAX_CONCURRENT_PIXELS])
def test_large_image_waits_until_the_budget_is_free(pixel_count):
    budget, is_reserved = PixelBudget(), threading.Event()

    def reserve_large_image():
        with budget.open_reservation() as reserve_pixels:
            reserve_pixels(pixel_count)
            is_reserved.set()

    with budget.open_reservation() as reserve_pixels:
        reserve_pixels(1)
        threading.Thread(target=reserve_large_image).start()
        assert not is_reserved.wait(0.05)

    assert is_reserved.wait(30)


def test_small_images_are_processed_concurrently():
    budget, barrier = PixelBudget(), threading.Barrier(4, timeout=30)

    def process_image(index):
        with budget.open_reservation() as reserve_pixels:
            reserve_pixels(1024 * 1024)
            if index:
                barrier.wait()
        return index

    assert list(budget.map_in_threads(process_image, range(5))) == [0, 1, 2, 3, 4]
