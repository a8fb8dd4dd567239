"""The scorers on Inception-ResNet-v2: Koncept512 (Hosu et al. 2020) and NIMA (Talebi and Milanfar 2018)."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import timm
import torch
from timm.layers import ConvNormAct
from torch import Tensor, nn

from generation.engine.checkpoints import convert_weights, read_checkpoint, translate_structure_errors
from generation.engine.layers import (
    ConvRelu,
    MaxPool,
    cast_network,
    convolve_relu,
    freeze_network,
    match_input_format,
    resize_bilinear,
)
from generation.engine.model import Scorer

FEATURE_COUNT = 1536
KONCEPT_INPUT_SIZE = (384, 512)
KONCEPT_WIDTHS = (FEATURE_COUNT, 2048, 1024, 256)
KERAS_EPSILON = 1e-3
NIMA_INPUT_SIZE = 299


def create_backbone() -> nn.Module:
    return timm.create_model("inception_resnet_v2", pretrained=False, num_classes=0, global_pool="")


def create_koncept_head() -> nn.Sequential:
    """As in the Keras model, each batch norm follows its activation."""
    head = nn.Sequential()
    for in_features, out_features in pairwise(KONCEPT_WIDTHS):
        head.extend([nn.Linear(in_features, out_features), nn.ReLU(), nn.BatchNorm1d(out_features, KERAS_EPSILON)])
    return head.append(nn.Linear(KONCEPT_WIDTHS[-1], 1))


class _ResidualBlock(nn.Module):
    """One of timm's residual blocks, summed in place."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.branches = nn.ModuleList(child for name, child in block.named_children() if name.startswith("branch"))
        # The last block has no activation.
        self.conv, self.has_activation = block.conv2d, any(isinstance(child, nn.ReLU) for child in block.children())
        self.conv.weight *= block.scale
        self.conv.bias *= block.scale

    def forward(self, x: Tensor) -> Tensor:
        branch_outputs = torch.cat([branch(x) for branch in self.branches], dim=1)
        return convolve_relu(self.conv, branch_outputs, x) if self.has_activation else self.conv(branch_outputs).add_(x)


class InceptionScorer(Scorer):
    def __init__(self, backbone: nn.Module, head: nn.Module) -> None:
        super().__init__()
        # Children come first, so that a block is replaced after its own layers.
        for parent in reversed(list(freeze_network(backbone).modules())):
            for name, child in parent.named_children():
                if isinstance(child, nn.MaxPool2d):
                    setattr(parent, name, MaxPool())
                elif isinstance(child, ConvNormAct):
                    setattr(parent, name, ConvRelu(child.conv))
                elif hasattr(child, "scale"):
                    setattr(parent, name, _ResidualBlock(child))
        stages = list(backbone.children())
        split_index = stages.index(backbone.get_submodule("repeat_1"))
        self.early_stages, self.late_stages = nn.Sequential(*stages[:split_index]), nn.Sequential(*stages[split_index:])
        self.head = head.eval().requires_grad_(False)

    def compute_outputs(self, images: Tensor) -> Tensor:
        """The pooling and the head stay in float32, so that they distinguish nearly equal images."""
        x = match_input_format(self.early_stages, images)
        # On a CPU, the early layers' large activations fit the cache only one image at a time.
        x = self.early_stages(x) if x.is_cuda else torch.cat([self.early_stages(sample) for sample in x.split(1)])
        return self.head(self.late_stages(x).float().mean((2, 3)))

    def lower_precision(self, dtype: torch.dtype) -> None:
        cast_network(self.early_stages, dtype)
        cast_network(self.late_stages, dtype)


class Koncept512(InceptionScorer):
    """A mean opinion score of technical quality, from about 0 to 100."""

    def forward(self, images: Tensor) -> Tensor:
        return self.compute_outputs(resize_bilinear(images, KONCEPT_INPUT_SIZE))[:, 0]


class Nima(InceptionScorer):
    """Trained on AVA, an expected rating from 1 to 10. Trained on KonIQ, an opinion score from about 0 to 1."""

    def forward(self, images: Tensor) -> Tensor:
        height, width = (length * NIMA_INPUT_SIZE // min(images.shape[2:]) for length in images.shape[2:])
        resized = resize_bilinear(images, (height, width))
        top, left = (round((length - NIMA_INPUT_SIZE) / 2) for length in (height, width))
        outputs = self.compute_outputs(resized[:, :, top : top + NIMA_INPUT_SIZE, left : left + NIMA_INPUT_SIZE])
        if outputs.shape[1] == 1:
            return outputs[:, 0]
        return outputs.softmax(1) @ torch.arange(1.0, outputs.shape[1] + 1, device=outputs.device)


def read_nima(path: Path) -> Nima:
    content = read_checkpoint(path)
    with translate_structure_errors(path, "NIMA's weights"):
        state = {name.removeprefix("module."): value for name, value in convert_weights(content["params"]).items()}
        backbone, head = create_backbone(), nn.Linear(FEATURE_COUNT, len(state["classifier.2.bias"]))
        required_keys = [name for name in backbone.state_dict() if not name.endswith("num_batches_tracked")]
        backbone.load_state_dict({name: state[f"base_model.{name}"] for name in required_keys}, strict=False)
        head.load_state_dict({name: state[f"classifier.2.{name}"] for name in ("weight", "bias")})
    return Nima(backbone, head)
