"""The default trainer's images per second on a GPU, as a CUDA graph and with eager launches. It needs no Django.

python -m benchmarks.training_speed
"""

import statistics
import time

import numpy as np

from generation.engine.hardware import get_default_device, get_device_name
from generation.engine.training.projected import ProjectedTrainer

SIZES, ROUND_COUNT, STEP_COUNT = (128, 256), 5, 15


def measure_rate(trainer: ProjectedTrainer) -> float:
    start_time = time.perf_counter()
    for _ in range(STEP_COUNT):
        trainer.step()
    return STEP_COUNT * trainer.batch_size / (time.perf_counter() - start_time)


def main() -> None:
    device = get_default_device()
    for size in SIZES:
        photos = np.random.default_rng(0).integers(256, size=(256, size, size, 3), dtype=np.uint8)
        eager, graphed = trainers = [ProjectedTrainer(photos, device) for _ in range(2)]
        eager._update_networks = eager._run_update
        # The first round is the warm-up. The trainers alternate, in case the machine's other load changes.
        _, *rounds = ([measure_rate(trainer) for trainer in trainers] for _ in range(1 + ROUND_COUNT))
        eager_rate, rate = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"{size} px, batch {graphed.batch_size}, on {get_device_name(device)}: "
            f"{eager_rate:,.0f} images/s with eager launches, "
            f"and {rate:,.0f} as a graph ({rate / eager_rate:.2f}×)"
        )


if __name__ == "__main__":
    main()
