import re
from argparse import ArgumentParser
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from pydantic import TypeAdapter

from console.management.base import ProductCommand, create_progress_bar
from evolgan_core.errors import UserError, prefix_error_paths
from evolgan_core.files.csv import write_csv
from evolgan_core.files.outputs import stage_outputs
from generation.datasets.loading import load_objective
from generation.datasets.registry import TEXT_TO_IMAGE_SCORER, choose_scorer, get_dataset_card, get_dataset_cards
from generation.engine.catalogue import DIFFUSERS_PREFIX, GeneratorCard
from generation.engine.chains import Chain
from generation.engine.contact_sheets import create_contact_sheet
from generation.engine.evolgan import search_chains
from generation.engine.objective import Objective
from generation.engine.sampling import SAMPLING_RANGES
from generation.stimuli.block_defaults import DIFFUSION_ALPHA, get_default_alpha
from generation.stimuli.prompt_checks import (
    can_use_prompts,
    check_prompts_given,
    check_scene_count,
    create_unused_prompts_error,
)
from generation.stimuli.scenes import format_scene_key, get_latent_seed
from studies.spec.errors import convert_validation_errors
from studies.spec.prompt_files import read_prompt_file
from studies.spec.schema import MAX_BUDGET, MAX_SEEDS, Prompts

SCORE_COLUMNS = ("budget", "alpha", "score0", "score", "changed", "evaluations")
MAX_SHEET_SCENES = 16
SHEET_FILE, RESULTS_FILE = "contact-sheet.png", "results.csv"


class _Scene(NamedTuple):
    seed: int
    prompt: str

    @property
    def key(self) -> str:
        return format_scene_key(self.seed, self.prompt)


class Command(ProductCommand):
    help = "Evolve some seeds, and write their images, a contact sheet and results.csv."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("dataset", metavar="DATASET", help="a dataset's name, or a checkpoint file")
        parser.add_argument("--budget", default="40", help="one or several, such as 40,320 (default 40)")
        parser.add_argument(
            "--alpha", type=float, help=f"from 0 to inf (default 0, or {DIFFUSION_ALPHA} for a diffusion model)"
        )
        parser.add_argument("--seeds", default="0-7", help="such as 0-7 or 3,5,8 (default 0-7)")
        parser.add_argument("--scorer", help="the default is the dataset's own")
        parser.add_argument("--truncation", type=float)
        parser.add_argument("--class-label", type=int)
        prompt_options = parser.add_mutually_exclusive_group()
        prompt_options.add_argument("--prompt", action="append", metavar="TEXT", help="may be repeated")
        prompt_options.add_argument("--prompts", type=Path, metavar="FILE", help="a text file or a table of prompts")
        parser.add_argument("--steps", type=int, help="for a diffusion model: the number of sampling steps")
        parser.add_argument("--guidance", type=float, help="for a text-to-image model: the guidance scale")
        parser.add_argument("--size", type=int, help="for a text-to-image model: the width and height in pixels")
        parser.add_argument("--out", type=Path, required=True, metavar="DIR")

    def handle(self, *_: Any, dataset: str, alpha: float | None, **options: Any) -> None:
        budgets = tuple(sorted(_parse_integer_ranges(options["budget"], "--budget")))
        if budgets[-1] > MAX_BUDGET:
            raise UserError(
                f"A budget is at most {MAX_BUDGET:,}, not {budgets[-1]:,}.", path=("--budget",), code="out_of_range"
            )
        seeds, prompts = _parse_integer_ranges(options["seeds"], "--seeds"), _read_prompts(options)
        check_scene_count(len(seeds) * len(prompts or [""]))
        # Chain validates the seeds as given. A scene's latent seed is always in range.
        Chain(max(seeds), alpha or 0, budgets)
        sampling = {name: options[name] for name in SAMPLING_RANGES if options[name] is not None}
        card = _get_card(dataset, sampling)
        scorer = (
            options["scorer"]
            if options["scorer"] and card.name not in get_dataset_cards()
            else choose_scorer(card, options["scorer"])
        )
        check_prompts_given(card, scorer, prompts)
        if prompts and not can_use_prompts(card, scorer):
            raise create_unused_prompts_error(card.name)
        objective = load_objective(dataset, scorer, options["truncation"], options["class_label"], **sampling)
        alpha = get_default_alpha(card.is_diffusion) if alpha is None else alpha
        scenes = [_Scene(seed, prompt) for prompt in prompts or [""] for seed in seeds]
        chains = [Chain(get_latent_seed(scene.key), alpha, budgets, prompt=scene.prompt) for scene in scenes]
        objective = objective.adapt_to_budget(len(chains) * max(budgets))
        labels = ["Baseline", *(f"Budget {budget}" for budget in budgets)]
        image_names = [_get_image_name(scene, label) for scene in scenes for label in labels]
        output_directory = options["out"]
        with stage_outputs(output_directory, [SHEET_FILE, RESULTS_FILE, *image_names]) as staging_directory:
            _write_results(objective, scenes, chains, labels, staging_directory)
        self.write_line(f"Wrote {len(chains) * len(budgets)} results to {output_directory}. Start with {SHEET_FILE}.")


def _read_prompts(options: dict[str, Any]) -> list[str]:
    texts = read_prompt_file(options["prompts"]) if options["prompts"] else options["prompt"]
    with prefix_error_paths("prompts"), convert_validation_errors():
        return TypeAdapter(Prompts).validate_python(texts) if texts else []


def _get_card(dataset: str, sampling: dict[str, Any]) -> GeneratorCard:
    """`dataset` is a name, a checkpoint's path or a diffusers pipeline."""
    if dataset.startswith(DIFFUSERS_PREFIX):
        # load_objective caches this generator for the search.
        generator = load_objective(dataset, "", **sampling).generator
        default_scorer = TEXT_TO_IMAGE_SCORER if generator.takes_prompt else GeneratorCard.default_scorer
        return GeneratorCard(
            name=dataset,
            title=dataset,
            takes_prompt=generator.takes_prompt,
            sampling=generator.sampling,
            default_scorer=default_scorer,
        )
    if dataset not in get_dataset_cards() and Path(dataset).is_file():
        return GeneratorCard(name=dataset, title=dataset)
    return get_dataset_card(dataset)


def _parse_integer_ranges(text: str, option: str) -> list[int]:
    """Parse a list such as "0-7,12" into distinct integers, in the order given."""
    values: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,18})\s*(?:-\s*(\d{1,18})\s*)?", part)
        part_values = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not part_values or len(values) + len(part_values) > MAX_SEEDS:
            raise UserError(
                f"Expected up to {MAX_SEEDS:,} integers, written as 40,320 or 0-7, not {text!r}.",
                path=(option,),
                code="invalid_range",
            )
        values += part_values
    return list(dict.fromkeys(values))


def _get_image_name(scene: _Scene, label: str) -> str:
    return f"seed{scene.key}-{label.lower().replace(' ', '')}.png"


def _write_results(
    objective: Objective, scenes: list[_Scene], chains: list[Chain], labels: list[str], directory: Path
) -> None:
    budgets = chains[0].budgets
    rows = []
    sheet_images: dict[str, list[np.ndarray]] = {label: [] for label in labels}
    with create_progress_bar() as progress_bar:
        results = progress_bar.track(
            search_chains(objective, chains), len(chains) * len(budgets), description="Evolving"
        )
        for scene, result in zip((scene for scene in scenes for _ in budgets), results, strict=True):
            prompt_cells = [scene.prompt, scene.key] if scene.prompt else []
            rows.append([scene.seed, *(getattr(result, column) for column in SCORE_COLUMNS), *prompt_cells])
            images = {f"Budget {result.budget}": result.picture}
            if result.budget == budgets[0]:
                images["Baseline"] = result.picture0
            for label, pixels in images.items():
                Image.fromarray(pixels).save(directory / _get_image_name(scene, label))
                if len(sheet_images[label]) < MAX_SHEET_SCENES:
                    sheet_images[label].append(pixels)

    create_contact_sheet(list(sheet_images.values()), labels).save(directory / SHEET_FILE)
    with (directory / RESULTS_FILE).open("w", newline="") as file:
        write_csv(file, ["seed", *SCORE_COLUMNS, *(["prompt", "scene"] if scenes[0].prompt else [])], rows)
