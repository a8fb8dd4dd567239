"""Sample images of a dataset, for contact sheets and the gallery, and the job that adds a dataset."""

from collections.abc import Callable

import numpy as np
import torch
from PIL import Image, ImageFilter

from evolgan_core.errors import UserError
from evolgan_core.storage.files import create_temporary_directory, delete_files_on_commit, download_file, store_sample
from generation.datasets.loading import LoadedGenerator, load_objective
from generation.datasets.registry import add_dataset, get_dataset_card
from generation.engine.contact_sheets import create_contact_sheet
from generation.engine.objective import call_model
from generation.engine.pixels import convert_from_pixels
from generation.engine.priors import sample_initial_latent
from generation.jobs.queue import guard_with_lease, renew_lease
from generation.models import DatasetSamples, Job

IMAGES_PER_ROW = 4
GALLERY_SAMPLE_COUNT = 8
BLUR_RADIUS = 3
# For a generator that takes prompts.
SAMPLE_PROMPTS = (
    "a photograph of a red fox in the snow",
    "a lighthouse on a cliff at sunset",
    "a bowl of ramen on a wooden table",
    "an oil painting of a sailing ship",
    "a street in Lisbon in the rain",
    "a watercolour of a hummingbird",
    "a small robot reading a book",
    "a mountain lake at dawn",
)
FLOWER_PROMPT = "a sharp photograph of a flower"


def render_sample_sheet(
    dataset: str, truncation: float | None, class_label: int | None, sample_count: int = 8, prompt: str = ""
) -> Image.Image:
    images = _render_samples(dataset, truncation, class_label, sample_count, prompt)
    rows = [images[start : start + IMAGES_PER_ROW] for start in range(0, sample_count, IMAGES_PER_ROW)]
    return create_contact_sheet(rows)


@torch.no_grad()
def score_sharp_and_blurred(scorer: str) -> tuple[float, float]:
    """Return the mean score of a few images from the bundled generator, and of the same images blurred."""
    sharp_images = _render_samples("flowers", None, None, IMAGES_PER_ROW)
    blur = ImageFilter.GaussianBlur(BLUR_RADIUS)
    blurred_images = [np.asarray(Image.fromarray(pixels).filter(blur)) for pixels in sharp_images]
    objective = load_objective("flowers", scorer)

    def compute_mean_score(images: list[np.ndarray]) -> float:
        batch = convert_from_pixels(torch.from_numpy(np.stack(images)).to(objective.scorer_device))
        return float(torch.as_tensor(call_model(objective.scorer, batch, [FLOWER_PROMPT] * len(batch))).float().mean())

    return compute_mean_score(sharp_images), compute_mean_score(blurred_images)


def run_dataset_job(job: Job, on_step: Callable[[], None]) -> None:
    """Add the job's uploaded checkpoint, if it has one, and render the dataset's gallery samples."""
    name = job.parameters["name"]
    if upload := job.parameters.get("upload"):
        with create_temporary_directory() as directory:
            generator = LoadedGenerator(str(download_file(upload["key"], directory / upload["file"])))
            dataset = generator.store_as_dataset(name, upload["licence"], source=upload["source"])
            with guard_with_lease(job):
                add_dataset(dataset)
                renew_lease(job, parameters={"name": name})
                delete_files_on_commit([upload["key"]])
    class_label = 0 if get_dataset_card(name).class_count else None
    sample_keys = [store_sample(pixels) for pixels in _render_samples(name, None, class_label, GALLERY_SAMPLE_COUNT)]
    with guard_with_lease(job):
        DatasetSamples.objects.update_or_create(dataset=name, defaults={"sample_keys": sample_keys})


def _render_samples(
    dataset: str, truncation: float | None, class_label: int | None, sample_count: int, prompt: str = ""
) -> list[np.ndarray]:
    objective = load_objective(dataset, "", truncation, class_label)
    if prompt and not getattr(objective.generator, "takes_prompt", False):
        raise UserError(f"{dataset} takes no prompt. Remove it.", path=("prompt",), code="unsupported")
    prompts = [prompt or SAMPLE_PROMPTS[index % len(SAMPLE_PROMPTS)] for index in range(sample_count)]
    latents = [sample_initial_latent(seed, objective.latent_dim, objective.prior) for seed in range(sample_count)]
    images, _ = objective.render_images(np.stack(latents), prompts)
    return images
