"""Measure how soon the default recipe reaches the quality that the paper's PokeGAN has after 20 minutes.

python -m benchmarks.training PHOTOS [--size 64] [--minutes 20]
"""

import argparse
from itertools import takewhile
from pathlib import Path

import torch

from benchmarks.installation import DATA_DIRECTORY

from generation.engine.training.pokegan import DEFAULT_POKEGAN_CONFIG
from generation.engine.training.run import TrainingRun
from generation.training.photos import prepare_photos

TARGET_SPEEDUP = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--size", type=int, default=128)
    parser.add_argument("--minutes", type=float, default=20)
    options = parser.parse_args()
    photos, _ = prepare_photos(options.photos, options.size, DATA_DIRECTORY / "photos.bin")
    print(f"{len(photos):,} photographs at {options.size} px, {torch.get_num_threads()} threads")
    runs = {}
    for name, config in (("pokegan", DEFAULT_POKEGAN_CONFIG), ("default", None)):
        (DATA_DIRECTORY / name).mkdir()
        runs[name] = TrainingRun(photos, DATA_DIRECTORY / name, wasserstein_config=config)
    budgets = {"pokegan": 60 * options.minutes, "default": 60 * options.minutes / TARGET_SPEEDUP}

    # The runs alternate, so that any other load on the machine slows both.
    while unfinished_names := [name for name, run in runs.items() if run.seconds < budgets[name]]:
        name = min(unfinished_names, key=lambda name: runs[name].seconds / budgets[name])
        runs[name].train_slice(budgets[name])
        metrics = runs[name].history[-1]
        print(
            f"{name:8} {metrics.seconds:5.0f} s {metrics.image_count:7,} images  "
            f"distance {metrics.kernel_distance:.1f}",
            flush=True,
        )

    target_distance = runs["pokegan"].best_metrics.kernel_distance
    # Early checkpoints are noisy, so the distance must stay below the target until the end.
    passing_metrics = list(
        takewhile(lambda metrics: metrics.kernel_distance <= target_distance, reversed(runs["default"].history))
    )
    seconds_to_target = passing_metrics[-1].seconds if passing_metrics else None
    outcome = (
        f"from {seconds_to_target:.0f} s, {budgets['pokegan'] / seconds_to_target:.0f} times sooner"
        if seconds_to_target
        else "never"
    )
    print(
        f"PokeGAN's best distance is {target_distance:.1f}. The default stays below it {outcome}. "
        f"The target is {TARGET_SPEEDUP} times."
    )


if __name__ == "__main__":
    main()
