"""Layers and transformations that make a network faster without changing the function that it computes."""

from copy import deepcopy
from itertools import chain, pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_eval


class UpConv(nn.Conv2d):
    """2× nearest-neighbour upsampling and a 3×3 convolution, as one transposed convolution at 4/9 of the cost."""

    frozen_kernel: Tensor

    def forward(self, x: Tensor) -> Tensor:
        kernel = self.frozen_kernel if x.is_cpu and hasattr(self, "frozen_kernel") else self._compute_kernel()
        return F.conv_transpose2d(x, kernel, self.bias, stride=2, padding=1)

    def freeze_kernel(self) -> None:
        """Compute the kernel once, which saves a CPU much time. `weight` must not change afterwards."""
        self.register_buffer("frozen_kernel", self._compute_kernel().detach(), persistent=False)

    def _compute_kernel(self) -> Tensor:
        padded = F.pad(self.weight.flip(2, 3).transpose(0, 1), (1, 1, 1, 1))
        return padded[..., 1:, 1:] + padded[..., 1:, :-1] + padded[..., :-1, 1:] + padded[..., :-1, :-1]


def convolve_relu(conv: Any, x: Tensor, residual: Tensor | None = None) -> Tensor:
    """relu(conv(x) + residual), for inference. In reduced precision on a GPU it is one kernel, not three or four."""
    if x.is_cuda and x.dtype != torch.float32:
        conv_options = (conv.stride, conv.padding, conv.dilation, conv.groups)
        if residual is None:
            return torch.cudnn_convolution_relu(x, conv.weight, conv.bias, *conv_options)
        return torch.cudnn_convolution_add_relu(x, conv.weight, residual, 1, conv.bias, *conv_options)
    return (conv(x) if residual is None else conv(x).add_(residual)).relu_()


class ConvRelu(nn.Module):
    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv

    def forward(self, x: Tensor) -> Tensor:
        return convolve_relu(self.conv, x)


class MaxPool(nn.Module):
    """3×3 with stride 2. torch's max pool also computes the indices, which is ten times slower on a CPU."""

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cuda:
            return F.max_pool2d(x, 3, 2)
        x = torch.maximum(x[:, :, :-2:2], x[:, :, 1:-1:2]).clamp_min_(x[:, :, 2::2])
        return torch.maximum(x[..., :-2:2], x[..., 1:-1:2]).clamp_min_(x[..., 2::2])


def resize_bilinear(images: Tensor, size: tuple[int, int]) -> Tensor:
    """Antialias only when downscaling. When upscaling, antialiasing is slower and has no effect."""
    is_shrinking = any(old > new for old, new in zip(images.shape[2:], size, strict=True))
    return F.interpolate(images, size, mode="bilinear", antialias=is_shrinking)


def freeze_network[M: nn.Module](network: M) -> M:
    """Disable training, and fold each batch norm into the convolution declared just before it."""
    network.eval()
    for parent in list(network.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                # timm's norm layers can include the activation that follows them.
                setattr(parent, norm_name, getattr(norm, "act", nn.Identity()))
    for module in network.modules():
        if isinstance(module, UpConv):
            module.freeze_kernel()
    return cast_network(network.requires_grad_(False), torch.float32)


def copy_sharing_weights[M: nn.Module](network: M) -> M:
    """Return a copy whose layers can be replaced, and whose tensors are those of `network`."""
    return deepcopy(network, {id(tensor): tensor for tensor in chain(network.parameters(), network.buffers())})


def cast_network[M: nn.Module](network: M, dtype: torch.dtype) -> M:
    return network.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]


def match_input_format(network: nn.Module, x: Tensor) -> Tensor:
    """Convert `x` to the dtype of `network`, in the channels-last memory format."""
    return x.to(dtype=next(network.parameters()).dtype, memory_format=torch.channels_last)
