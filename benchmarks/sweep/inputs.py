"""The sweep's sizes, and the files that its cases read. All of their content is simulated."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy.special import expit

from benchmarks.sweep.workbook import write_shared_string_workbook

LEADERBOARD, EXPERIMENT, FINISHED = "leaderboard", "experiment", "finished"
CRITERIA = ("alignment", "quality", "realism")
TAG_VALUE_COUNTS = {"category": 12, "difficulty": 3, "language": 5}
METRICS = ("clip_score", "aesthetics", "reward")
IMAGE_SIZE = 16


@dataclass(frozen=True)
class Size:
    """The leaderboard's comparisons, images, pairs, votes and raters all grow by about `factor`."""

    name: str
    factor: int
    condition_count: int
    scene_count: int

    @property
    def vote_count(self) -> int:
        return 10_000 * self.factor


SIZES = (Size("usual", 1, condition_count=12, scene_count=160), Size("tenfold", 10, 38, 500))


def build_leaderboard_keys(size: Size) -> dict[str, Any]:
    """Return the study file's keys. Its paths are relative to the input directory."""
    images = {"folder": "models", "reference": "input", "prompts": "prompts.csv", "tags": list(TAG_VALUE_COUNTS)}
    return {
        **{"slug": LEADERBOARD, "mode": "leaderboard", "compare": "all", "vote_budget": size.vote_count * 5 // 4},
        "rating": {"allow_ties": True, "checks": 1},
        "criteria": [{"key": key, "text": f"Which image has more {key}?"} for key in CRITERIA],
        "questions": [{"key": "screen", "text": "Which screen?", "choices": ["laptop", "phone"], "required": False}],
        "recruitment": {"via": "prolific", "reservation_minutes": 600},
        "images": [images | {"metrics": ["scores.csv"], "higher_is_better": list(METRICS)}],
    }


def write_inputs(directory: Path, size: Size) -> None:
    rng = np.random.default_rng(0)
    conditions = [f"model-{index:02d}" for index in range(size.condition_count)]
    scenes = [f"prompt{index:04d}" for index in range(size.scene_count)]
    for name in (*conditions, "input"):
        _write_images(directory / "models" / name, scenes, IMAGE_SIZE, rng)
    _write_images(directory / "new-model", scenes, IMAGE_SIZE, rng)
    prompts = pd.DataFrame({"file": scenes, "prompt": [f"A simulated prompt, {scene}, " * 4 for scene in scenes]})
    tags = {
        name: [f"{name}{value}" for value in rng.integers(count, size=len(scenes))]
        for name, count in TAG_VALUE_COUNTS.items()
    }
    prompts.assign(**tags).to_csv(directory / "models/prompts.csv", index=False)
    scores = pd.MultiIndex.from_product([conditions, scenes], names=["condition", "scene"]).to_frame(index=False)
    scores = scores.assign(**{name: rng.normal(size=len(scores)).round(4) for name in METRICS})
    scores.to_csv(directory / "models/scores.csv", index=False)
    (directory / "prompts.txt").write_text("".join(f"Prompt {index}\n" for index in range(500 * size.factor)))

    for name in ("ours", "theirs"):
        _write_images(directory / "renders" / name, [f"scene{index}" for index in range(50 * size.factor)], 64, rng)
    _write_images(directory / "photos", [f"photo{index}" for index in range(16 * size.factor)], 64, rng)
    for name in ("renders", "photos"):
        shutil.make_archive(str(directory / name), "zip", directory / name)
    table = pd.DataFrame(rng.normal(size=(500 * size.factor, 6)).round(3), columns=list("abcdef"))
    table.assign(group=rng.choice(list("xyz"), len(table))).to_csv(directory / "table.csv", index=False)
    _write_vote_files(directory, conditions, 10 * size.vote_count, rng)


def _write_images(directory: Path, names: list[str], size: int, rng: np.random.Generator) -> None:
    directory.mkdir(parents=True)
    for name in names:
        Image.fromarray(rng.integers(256, size=(size, size, 3), dtype=np.uint8)).save(directory / f"{name}.png")


def _write_vote_files(directory: Path, conditions: list[str], vote_count: int, rng: np.random.Generator) -> None:
    """Write an arena's votes in each format that `analyze` reads."""
    a = rng.integers(len(conditions), size=vote_count)
    b = (a + rng.integers(1, len(conditions), size=vote_count)) % len(conditions)
    strength, names = rng.normal(0, 0.6, len(conditions)), np.array(conditions, object)
    votes = pd.DataFrame(
        {
            "rater": np.char.add("rater", rng.integers(vote_count // 40, size=vote_count).astype(str)),
            "scene": rng.integers(vote_count // 200, size=vote_count),
            "model_a": names[a],
            "model_b": names[b],
            "winner": np.where(rng.random(vote_count) < expit(strength[a] - strength[b]), "model_a", "model_b"),
        }
    )
    votes.to_csv(directory / "votes.csv", index=False)
    votes.to_parquet(directory / "votes.parquet")
    votes.to_json(directory / "votes.jsonl", orient="records", lines=True)
    write_shared_string_workbook(directory / "votes.xlsx", votes)
