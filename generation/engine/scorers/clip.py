"""Scorers that compare an image with its prompt: CLIP similarity, and PickScore (Kirstain et al. 2023)."""

from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download
from timm.data import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD
from torch import Tensor
from torch.nn import functional as F

from evolgan_core.files.hashing import compute_sha256
from generation.engine.catalogue import CLIP_REPOSITORY, ScorerCard
from generation.engine.hub import load_from_hub
from generation.engine.library_logs import silence_library_logs
from generation.engine.model import PROBE_COUNT, PROBE_PROMPT, Scorer, create_probe_images

MAX_CACHED_PROMPTS = 1024


def load_clip_scorer(card: ScorerCard) -> "ClipScorer":
    assert card.hub_download is not None
    model_directory = _fetch_files(card.hub_download.repository, card.hub_download.filename, "config.json")
    # Every CLIP has the same vocabulary.
    tokenizer_directory = _fetch_files(CLIP_REPOSITORY, "tokenizer.json", "tokenizer_config.json")
    scorer = ClipScorer(model_directory, tokenizer_directory, uses_logit_scale=card.name == "pickscore")
    scorer.sha256 = compute_sha256(model_directory / card.hub_download.filename)
    return scorer


def _fetch_files(repository: str, *filenames: str) -> Path:
    """Return the cache directory that holds the repository's `filenames`."""
    paths = [load_from_hub(repository, partial(hf_hub_download, repository, filename)) for filename in filenames]
    return Path(paths[0]).parent


class ClipScorer(Scorer):
    """100 × the cosine similarity of the image's and the prompt's embeddings, or the model's own logit."""

    takes_prompt = True
    is_capturable = False
    mean: Tensor
    std: Tensor

    @silence_library_logs()
    def __init__(self, model_directory: Path, tokenizer_directory: Path, uses_logit_scale: bool) -> None:
        super().__init__()
        self.tokenizer = transformers.CLIPTokenizer.from_pretrained(tokenizer_directory)
        network = transformers.CLIPModel.from_pretrained(model_directory, use_safetensors=True, dtype=torch.float32)
        self.network = network.eval().requires_grad_(False)
        self.scale = float(network.logit_scale.exp()) if uses_logit_scale else 100.0
        self.register_buffer("mean", torch.tensor(OPENAI_CLIP_MEAN).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(OPENAI_CLIP_STD).view(1, 3, 1, 1))
        # A search scores one prompt many times. A reduced-precision copy shares this cache, and its float32 values.
        self.embed_prompt = lru_cache(MAX_CACHED_PROMPTS)(self._embed_prompt)

    def forward(self, images: Tensor, prompts: Sequence[str]) -> Tensor:
        vision_model = self.network.vision_model
        pixels = (_crop_centre(images, self.network.config.vision_config.image_size) / 2 + 0.5 - self.mean) / self.std
        pooled = vision_model(pixels.to(next(vision_model.parameters()).dtype)).pooler_output
        image_embeddings = F.normalize(self.network.visual_projection(pooled.float()))
        prompt_embeddings = torch.cat([self.embed_prompt(prompt) for prompt in prompts]).to(images.device)
        return self.scale * (image_embeddings * prompt_embeddings).sum(1)

    def compute_probe_output(self) -> Tensor:
        # Each device must compute the prompt's embedding itself.
        self.embed_prompt.cache_clear()
        scores = self(create_probe_images(), [PROBE_PROMPT] * PROBE_COUNT)
        self.embed_prompt.cache_clear()
        return scores

    def _embed_prompt(self, prompt: str) -> Tensor:
        max_length = self.network.config.text_config.max_position_embeddings
        tokens = self.tokenizer(prompt, truncation=True, max_length=max_length, return_tensors="pt").to(self.device)
        return F.normalize(self.network.text_projection(self.network.text_model(**tokens).pooler_output))

    def lower_precision(self, dtype: torch.dtype) -> None:
        self.network.vision_model.to(dtype)


def _crop_centre(images: Tensor, size: int) -> Tensor:
    """Resize the shorter side to `size` and crop, as CLIP's image processor does."""
    height, width = (length * size // min(images.shape[2:]) for length in images.shape[2:])
    resized = F.interpolate(images, (height, width), mode="bicubic", antialias=True).clamp(-1, 1)
    return resized.narrow(2, (height - size) // 2, size).narrow(3, (width - size) // 2, size)
