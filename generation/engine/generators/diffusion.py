"""A diffusers pipeline as a generator, whose latent vector is the sampler's initial noise."""

import hashlib
import inspect
import math
import re
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import diffusers
import torch
from torch import Tensor, nn

from generation.engine.errors import EngineError, TransientError
from generation.engine.hub import load_from_hub
from generation.engine.library_logs import silence_library_logs
from generation.engine.model import PROBE_PROMPT, Generator
from generation.engine.sampling import DDIM_STEP_COUNT, SamplingOptions

# The fewest steps that every scheduler accepts.
PROBE_STEP_COUNT = 4
REPOSITORY_PATTERN = r"(\w[\w.-]*/)?\w[\w.-]*"


def load_pipeline_generator(source: str, options: SamplingOptions) -> Generator:
    """`source` is a Hugging Face repository or a directory."""
    if not (Path(source).is_dir() or re.fullmatch(REPOSITORY_PATTERN, source)):
        # The directory may exist on another worker.
        raise TransientError(f"{source} is neither a directory nor the name of a Hugging Face repository.")
    # diffusers passes this argument itself, so the user can do nothing about the warning.
    warnings.filterwarnings("ignore", "The `local_dir_use_symlinks` argument", UserWarning)
    pipeline = load_from_hub(source, partial(_load_pipeline, source))
    if isinstance(pipeline, diffusers.DDIMPipeline):
        return UnconditionalGenerator(source, pipeline, options)
    return TextToImageGenerator(source, pipeline, options)


def _load_pipeline(source: str, local_files_only: bool) -> Any:
    try:
        config = diffusers.DDIMPipeline.load_config(source, local_files_only=local_files_only)
        components = {name for name in config if not name.startswith("_")}
        if components == {"unet", "scheduler"}:
            pipeline_class = diffusers.DDIMPipeline
        elif {"text_encoder", "vae"} <= components:
            pipeline_class = diffusers.AutoPipelineForText2Image
        else:
            raise EngineError(
                f"{source} is neither an unconditional pipeline in pixel space nor a latent text-to-image pipeline: "
                f"it has {', '.join(sorted(components))}."
            )
        # Naming the class and the format prevents loading a repository's own code and pickles.
        with silence_library_logs():
            return pipeline_class.from_pretrained(
                source, use_safetensors=True, trust_remote_code=False, local_files_only=local_files_only
            )
    except OSError as error:
        if local_files_only and not Path(source).is_dir():
            raise
        raise TransientError(f"{source} could not be loaded as a diffusers pipeline: {error}") from error
    except (ImportError, ValueError) as error:
        raise EngineError(f"{source} could not be loaded as a diffusers pipeline: {error}") from error


class _PipelineGenerator(Generator):
    is_capturable = False

    def _register_networks(self, networks: dict[str, nn.Module]) -> None:
        self.networks = nn.ModuleDict(networks).float().eval().requires_grad_(False)
        digest = hashlib.sha256()
        for _, weights in sorted(self.networks.state_dict().items()):
            digest.update(weights.contiguous().numpy().tobytes())
        self.sha256 = digest.hexdigest()

    def copy_with_precision(self, dtype: torch.dtype) -> Callable[..., Tensor]:
        """Stay in float32: rounding error accumulated over the steps would exceed the effect of a small mutation."""
        return self


class UnconditionalGenerator(_PipelineGenerator):
    """A pipeline in pixel space, with DDIM's deterministic sampler."""

    architecture = "DDIM"

    def __init__(self, source: str, pipeline: Any, options: SamplingOptions) -> None:
        super().__init__()
        options.check_supported(source, "steps")
        self._register_networks({"unet": pipeline.unet})
        self.sampling = SamplingOptions(steps=options.steps or DDIM_STEP_COUNT)
        self.scheduler = pipeline.scheduler
        self.scheduler.set_timesteps(self.sampling.steps)
        self.size, self.channel_count = pipeline.unet.config.sample_size, pipeline.unet.config.in_channels
        if not isinstance(self.size, int):
            raise EngineError(f"{source} does not generate square images.")
        self.latent_dim = self.channel_count * self.size**2

    def forward(self, z: Tensor) -> Tensor:
        x = z.view(-1, self.channel_count, self.size, self.size)
        for timestep in self.scheduler.timesteps:
            x = self._denoise_step(x, timestep)
        return x.expand(-1, 3, -1, -1)

    def compute_probe_output(self) -> Tensor:
        """Take one step, since all of them could take minutes on the CPU."""
        x = self.create_probe_latents().view(-1, self.channel_count, self.size, self.size).to(self.device)
        return self._denoise_step(x, self.scheduler.timesteps[0])

    def _denoise_step(self, x: Tensor, timestep: Tensor) -> Tensor:
        return self.scheduler.step(self.networks["unet"](x, timestep).sample, timestep, x, eta=0).prev_sample


class TextToImageGenerator(_PipelineGenerator):
    """Calls the pipeline itself, with its own scheduler and safety checker, and z as its `latents`."""

    takes_prompt = True

    def __init__(self, source: str, pipeline: Any, options: SamplingOptions) -> None:
        super().__init__()
        self.source, self.pipeline = source, pipeline
        self.architecture = type(pipeline).__name__.removesuffix("Pipeline")
        components = pipeline.components
        self._register_networks({name: part for name, part in components.items() if isinstance(part, nn.Module)})
        self.scheduler_name = type(pipeline.scheduler).__name__.removesuffix("Scheduler")
        pipeline.set_progress_bar_config(disable=True)
        parameters = inspect.signature(pipeline.__call__).parameters
        if missing := {"latents", "guidance_scale", "num_inference_steps"} - set(parameters):
            raise EngineError(f"{source} cannot be searched: its pipeline does not take {', '.join(sorted(missing))}.")
        self.size = options.size or _get_default_size(source, pipeline)
        self.sampling = SamplingOptions(
            steps=options.steps or parameters["num_inference_steps"].default,
            guidance=parameters["guidance_scale"].default if options.guidance is None else options.guidance,
            size=self.size,
        )

    @cached_property
    def latent_shape(self) -> tuple[int, ...]:
        """Pipelines lay their noise out in different ways, so this is read from a short run."""
        return tuple(self._run_pipeline([""], num_inference_steps=PROBE_STEP_COUNT, output_type="latent").shape[1:])

    @property
    def latent_dim(self) -> int:  # type: ignore[override]
        return math.prod(self.latent_shape)

    def forward(self, z: Tensor, prompts: Sequence[str]) -> Tensor:
        # Some schedulers update their input in place.
        latents = z.reshape(-1, *self.latent_shape).clone()
        images = self._run_pipeline(prompts, latents=latents, num_inference_steps=self.sampling.steps, output_type="pt")
        if images.shape[2:] != (self.size, self.size):
            message = f"{self.source} makes {images.shape[3]}×{images.shape[2]} px images when asked for {self.size}."
            raise EngineError(message, path=("size",), code="unsupported")
        return images * 2 - 1

    def compute_probe_output(self) -> Tensor:
        """Make one image in a few steps, since a full run could take minutes on the CPU."""
        latents = self.create_probe_latents()[:1].view(1, *self.latent_shape).to(self.device)
        return self._run_pipeline(
            [PROBE_PROMPT], latents=latents, num_inference_steps=PROBE_STEP_COUNT, output_type="pt"
        )

    @silence_library_logs()
    def _run_pipeline(self, prompts: Sequence[str], **options: Any) -> Tensor:
        # An ancestral sampler adds noise at each step. With it frozen, an image depends only on z and its prompt.
        frozen_noise = [torch.Generator().manual_seed(0) for _ in prompts]
        try:
            return self.pipeline(
                prompt=list(prompts),
                guidance_scale=self.sampling.guidance,
                height=self.size,
                width=self.size,
                generator=frozen_noise,
                **options,
            ).images
        except ValueError as error:
            raise EngineError(f"{self.source} rejected these settings: {error}", code="unsupported") from error


def _get_default_size(source: str, pipeline: Any) -> int:
    denoiser = pipeline.components.get("unet") or pipeline.components.get("transformer")
    sample_size = getattr(pipeline, "default_sample_size", None) or denoiser.config.get("sample_size")
    if not isinstance(sample_size, int):
        raise EngineError(f"{source} has no default size for square images.", path=("size",), code="required")
    return sample_size * pipeline.vae_scale_factor
