"""StyleGAN2's generator (Karras et al. 2020) in plain PyTorch, with frozen noise.

The styles scale activations rather than weights, so a whole batch shares one kernel. Every constant gain is folded
into the weights once, which leaves three passes over the activations for each layer.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from generation.engine.cuda.compiler import can_build_kernels
from generation.engine.errors import ClassLabelError
from generation.engine.model import Generator
from generation.engine.resource_limits import check_convolutions

ACTIVATION_GAIN = math.sqrt(2)
BLUR_TAPS = (0.25, 0.75, 0.75, 0.25)
# A batch is split where a layer's activations would have more elements than this. On a CPU they then stay in cache.
MAX_ACTIVATION_ELEMENTS = {"cpu": 2**22, "cuda": 2**29}


@dataclass(frozen=True)
class DenseWeights:
    """The weights of a dense layer, with its gains applied."""

    weight: Tensor
    bias: Tensor

    @classmethod
    def from_equalised(cls, weight: Tensor, bias: Tensor, lr_multiplier: float = 1) -> Self:
        """Apply the run-time gains of a layer that was trained with an equalised learning rate."""
        return cls(weight * (lr_multiplier / math.sqrt(weight.shape[1])), bias * lr_multiplier)

    def build_module(self) -> nn.Linear:
        layer = nn.Linear(self.weight.shape[1], len(self.weight), device="meta")
        layer.weight, layer.bias = nn.Parameter(self.weight), nn.Parameter(self.bias)
        return layer


@dataclass(frozen=True)
class LayerWeights:
    # out × in × height × width, as stored, in the orientation of NVIDIA's PyTorch code.
    kernel: Tensor
    bias: Tensor
    style: DenseWeights
    # The frozen noise multiplied by its strength. None in a toRGB layer.
    noise: Tensor | None = None


@dataclass(frozen=True)
class StyleGan2Weights:
    mapping: list[DenseWeights]
    mean_w: Tensor | None
    constant: Tensor
    # For each resolution from 4 px: one or two convolutions, then its toRGB layer.
    blocks: list[list[LayerWeights]]
    embedding: DenseWeights | None = None
    clamp: float | None = None


def _normalise_rows(x: Tensor) -> Tensor:
    return x * torch.rsqrt(x.square().mean(1, keepdim=True) + 1e-8)


def _create_blur_kernel(channel_count: int) -> Tensor:
    taps = torch.tensor(BLUR_TAPS)
    return torch.outer(taps, taps).repeat(channel_count, 1, 1, 1).contiguous(memory_format=torch.channels_last)


class ModulatedConv(nn.Module):
    kernel: Tensor
    squared_norms: Tensor
    bias: Tensor
    noise: Tensor
    blur: Tensor

    def __init__(self, layer: LayerWeights, upsamples: bool, clamp: float | None) -> None:
        super().__init__()
        assert layer.noise is not None
        self.upsamples, self.clamp, self.style = upsamples, clamp, layer.style.build_module()
        kernel = layer.kernel / math.sqrt(layer.kernel[0].numel())
        self.register_buffer("squared_norms", kernel.square().sum((2, 3)).T.contiguous())
        self.register_buffer(
            "kernel", (kernel.transpose(0, 1) if upsamples else kernel).contiguous(memory_format=torch.channels_last)
        )
        self.register_buffer("blur", _create_blur_kernel(len(kernel)))
        # Leaky ReLU commutes with a positive factor, so its gain is applied before it.
        self.register_buffer("bias", ACTIVATION_GAIN * layer.bias.view(1, -1, 1, 1))
        self.register_buffer("noise", ACTIVATION_GAIN * layer.noise.view(1, 1, *layer.noise.shape[-2:]))

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        """Overwrites `x`."""
        style, demodulation = self.compute_modulation(w)
        x = self.convolve(x.mul_(style.to(x.dtype)[:, :, None, None]))
        if self.upsamples:
            x = F.conv2d(x, self.blur, padding=1, groups=len(self.blur))
        return self.apply_activation(x, demodulation, out=x)

    def compute_modulation(self, w: Tensor) -> tuple[Tensor, Tensor]:
        """Return the gains of the convolution's input channels, and of its output channels."""
        style = self.style(w)
        return style, ACTIVATION_GAIN * torch.rsqrt(style.square() @ self.squared_norms + 1e-8)

    def apply_activation(self, x: Tensor, demodulation: Tensor, out: Tensor, rows: slice = slice(None)) -> Tensor:
        """`x` has these `rows` of the convolution's output."""
        x = torch.addcmul(self.bias, x, demodulation.to(x.dtype)[:, :, None, None], out=out)
        x = F.leaky_relu_(x.add_(self.noise[:, :, rows]), 0.2)
        return x.clamp_(-self.clamp, self.clamp) if self.clamp else x

    def convolve(self, x: Tensor) -> Tensor:
        return F.conv_transpose2d(x, self.kernel, stride=2) if self.upsamples else F.conv2d(x, self.kernel, padding=1)

    def lower_precision(self, dtype: torch.dtype) -> None:
        self.kernel, self.blur, self.bias, self.noise = (
            tensor.to(dtype) for tensor in (self.kernel, self.blur, self.bias, self.noise)
        )


class _ToRgb(nn.Module):
    kernel: Tensor
    bias: Tensor

    def __init__(self, layer: LayerWeights, clamp: float | None) -> None:
        super().__init__()
        self.clamp, self.style = clamp, layer.style.build_module()
        self.register_buffer("kernel", layer.kernel[:, :, 0, 0].T / math.sqrt(layer.kernel.shape[1]))
        self.register_buffer("bias", layer.bias.flatten())

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        kernels = (self.style(w)[:, :, None] * self.kernel).to(x.dtype)
        rgb = (x.permute(0, 2, 3, 1).flatten(1, 2) @ kernels).float() + self.bias
        rgb = rgb.unflatten(1, x.shape[2:]).permute(0, 3, 1, 2)
        return rgb.clamp(-self.clamp, self.clamp) if self.clamp else rgb


class _SynthesisBlock(nn.Module):
    blur: Tensor

    def __init__(self, layers: list[LayerWeights], clamp: float | None) -> None:
        super().__init__()
        *convs, to_rgb = layers
        self.convs = nn.ModuleList(
            ModulatedConv(layer, upsamples=index < len(convs) - 1, clamp=clamp) for index, layer in enumerate(convs)
        )
        self.to_rgb, self.channel_count = _ToRgb(to_rgb, clamp), len(convs[-1].kernel)
        self.register_buffer("blur", _create_blur_kernel(len(to_rgb.kernel)))

    def forward(self, x: Tensor, image: Tensor | None, w: Tensor) -> tuple[Tensor, Tensor]:
        for conv in self.convs:
            x = conv(x, w)
        rgb = self.to_rgb(x, w)
        if image is not None:
            rgb += F.conv_transpose2d(image, self.blur, stride=2, padding=1, groups=len(self.blur))
        return x, rgb


class StyleGan2(Generator):
    architecture = "StyleGAN2"
    takes_truncation = True
    constant: Tensor
    label: Tensor
    mean_w: Tensor

    def __init__(
        self, weights: StyleGan2Weights, truncation: float | None = None, class_label: int | None = None
    ) -> None:
        super().__init__()
        if weights.constant.shape[-2:] != (4, 4):
            raise ValueError("its images are not square")
        check_convolutions((layer.kernel, 4 << level) for level, block in enumerate(weights.blocks) for layer in block)
        self.truncation, self.size = 1.0 if truncation is None else truncation, 2 << len(weights.blocks)
        self.mapping = nn.ModuleList(dense.build_module() for dense in weights.mapping)
        self.blocks = nn.ModuleList(_SynthesisBlock(layers, weights.clamp) for layers in weights.blocks)
        self.register_buffer("constant", weights.constant.view(1, -1, 4, 4))
        self.register_buffer("label", self._embed_label(weights.embedding, class_label))
        self.latent_dim = weights.mapping[0].weight.shape[1] - self.label.shape[1]
        self.requires_grad_(False)
        if (mean_w := weights.mean_w) is None:
            z = torch.randn(4096, self.latent_dim, generator=torch.Generator().manual_seed(0))
            mean_w = self._apply_mapping(z).mean(0)
        self.register_buffer("mean_w", mean_w.flatten())

    def _embed_label(self, embedding: DenseWeights | None, class_label: int | None) -> Tensor:
        if embedding is None:
            return torch.zeros(1, 0)
        self.class_count = embedding.weight.shape[1]
        if class_label is None or not 0 <= class_label < self.class_count:
            message = f"this generator is conditional, and needs a class from 0 to {self.class_count - 1}."
            raise ClassLabelError(message, path=("class_label",), code="out_of_range")
        return _normalise_rows((embedding.weight[:, class_label] + embedding.bias)[None])

    def _apply_mapping(self, z: Tensor) -> Tensor:
        x = torch.cat([_normalise_rows(z), self.label.expand(len(z), -1)], dim=1)
        for dense in self.mapping:
            x = ACTIVATION_GAIN * F.leaky_relu(dense(x), 0.2)
        return x

    def map_latents(self, z: Tensor) -> Tensor:
        """Return the truncated w of each z."""
        return torch.lerp(self.mean_w, self._apply_mapping(z), self.truncation)

    def copy_with_precision(self, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
        generator = super().copy_with_precision(dtype)
        if self.device.type == "cuda" and can_build_kernels():
            # Imported lazily, since it needs Triton.
            fused_class = import_module("generation.engine.cuda.stylegan2").FusedStyleGan2
            return fused_class(generator, ACTIVATION_GAIN, MAX_ACTIVATION_ELEMENTS["cuda"])
        return generator

    @torch.no_grad()
    def forward(self, z: Tensor) -> Tensor:
        w = self.map_latents(z)
        x = self.constant.repeat(len(z), 1, 1, 1).contiguous(memory_format=torch.channels_last)
        return self._synthesise_images(list(self.blocks), x, None, w).expand(-1, 3, -1, -1)

    def _synthesise_images(self, blocks: list, x: Tensor, image: Tensor | None, w: Tensor) -> Tensor:
        max_elements = MAX_ACTIVATION_ELEMENTS.get(x.device.type, 2**22)
        for index, block in enumerate(blocks):
            chunk_size = max(1, max_elements // (4 * x[0, 0].numel() * block.channel_count))
            if image is not None and len(x) > chunk_size:
                chunks = zip(x.split(chunk_size), image.split(chunk_size), w.split(chunk_size), strict=True)
                return torch.cat([self._synthesise_images(blocks[index:], *chunk) for chunk in chunks])
            x, image = block(x, image, w)
        assert image is not None
        return image

    def lower_precision(self, dtype: torch.dtype) -> None:
        """The mapping, the styles and the accumulated image stay in float32."""
        self.constant = self.constant.to(dtype)
        for module in self.modules():
            if isinstance(module, ModulatedConv):
                module.lower_precision(dtype)
