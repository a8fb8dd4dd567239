"""The PGAN and DCGAN of Facebook's PyTorch GAN zoo.

A conditional model's category inputs count as latent coordinates, as they did in the EvolGAN paper's own code.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_weights

from generation.engine.checkpoints import convert_weights
from generation.engine.layers import UpConv, cast_network, match_input_format
from generation.engine.model import Generator
from generation.engine.resource_limits import check_convolutions

MAX_SCALE_COUNT = 10
# In both architectures, the loss that a model was trained with determines its output activation.
OUTPUT_ACTIVATIONS = {"MSE": nn.Tanh, "DCGAN": nn.Tanh, "WGANGP": nn.Identity, "Logistic": nn.Identity}


def build_zoo_generator(content: dict[str, Any]) -> Generator:
    config = content["config"] if isinstance(content["config"], dict) else vars(content["config"])
    saved_state = content.get("avgG") or content["netG"]
    state = convert_weights({name.replace("module.", ""): value for name, value in saved_state.items()})
    return Dcgan(state, config) if "main.outlayer.weight" in state else Pgan(state, config)


def _create_output_activation(config: dict[str, Any], default_loss: str) -> nn.Module:
    loss = config.get("lossCriterion", default_loss)
    if loss not in OUTPUT_ACTIVATIONS:
        raise ValueError(f"its lossCriterion is {loss!r}, not one of {', '.join(OUTPUT_ACTIVATIONS)}")
    return OUTPUT_ACTIVATIONS[loss]()


class _PixelNorm(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x * torch.rsqrt(x.square().mean(1, keepdim=True) + 1e-8)


class Pgan(Generator):
    architecture = "PGAN"

    def __init__(self, state: dict[str, Tensor], config: dict[str, Any]) -> None:
        super().__init__()

        def load_weights(layer: nn.Module, name: str) -> nn.Module:
            weight = state[f"{name}.weight"]
            gain = math.sqrt(2 / weight[0].numel()) if config.get("equalizedlR", True) else 1
            layer.load_state_dict({"weight": gain * weight, "bias": gain * state[f"{name}.bias"]})
            return layer

        def build_conv(name: str, conv_class: type[nn.Conv2d] = nn.Conv2d) -> nn.Module:
            out_channels, in_channels, kernel_size, _ = state[f"{name}.weight"].shape
            return load_weights(conv_class(in_channels, out_channels, kernel_size, padding=kernel_size // 2), name)

        activation = [nn.LeakyReLU(config.get("leakyReluLeak", 0.2)), _PixelNorm()]
        self.normalises = config.get("perChannelNormalization", True)
        if not self.normalises:
            activation.pop()
        width, self.latent_dim = state["formatLayer.weight"].shape
        self.dense = load_weights(nn.Linear(self.latent_dim, width), "formatLayer")
        scale_count = sum(f"scaleLayers.{scale}.0.weight" in state for scale in range(MAX_SCALE_COUNT))
        self.size = 4 << scale_count
        resolutions = {"groupScale0.0": 4} | {f"toRGBLayers.{scale}": 4 << scale for scale in range(scale_count + 1)}
        resolutions |= {
            f"scaleLayers.{scale}.{index}": 8 << scale for scale in range(scale_count) for index in range(2)
        }
        check_convolutions(
            (state[f"{name}.weight"], resolution)
            for name, resolution in resolutions.items()
            if f"{name}.weight" in state
        )
        self.stages = nn.Sequential(nn.Sequential(*activation, build_conv("groupScale0.0"), *activation))
        for scale in range(scale_count):
            layers = [
                build_conv(f"scaleLayers.{scale}.0", UpConv),
                *activation,
                build_conv(f"scaleLayers.{scale}.1"),
                *activation,
            ]
            self.stages.append(nn.Sequential(*layers))
        self.to_rgb = build_conv(f"toRGBLayers.{scale_count}")
        # If the last scale was still fading in when the model was saved, blend in the previous scale's image.
        self.fade_weight = float(config.get("alpha", 0)) if scale_count else 0.0
        self.previous_to_rgb = build_conv(f"toRGBLayers.{scale_count - 1}") if self.fade_weight else nn.Identity()
        self.activation = _create_output_activation(config, default_loss="WGANGP")
        cast_network(self.requires_grad_(False), torch.float32)

    def forward(self, z: Tensor) -> Tensor:
        x = self.dense(_PixelNorm()(z) if self.normalises else z).view(len(z), -1, 4, 4)
        previous_features = self.stages[:-1](match_input_format(self.to_rgb, x))
        image = self.to_rgb(self.stages[-1](previous_features))
        if self.fade_weight:
            previous_image = F.interpolate(self.previous_to_rgb(previous_features), scale_factor=2)
            image = torch.lerp(image, previous_image, self.fade_weight)
        return self.activation(image)

    def lower_precision(self, dtype: torch.dtype) -> None:
        for module in (self.stages, self.to_rgb, self.previous_to_rgb):
            cast_network(module, dtype)


class Dcgan(Generator):
    architecture = "DCGAN"

    def __init__(self, state: dict[str, Tensor], config: dict[str, Any]) -> None:
        super().__init__()
        depth = sum(f"main.batchNorm{level}.weight" in state for level in range(MAX_SCALE_COUNT))
        self.latent_dim, self.size = len(state["formatLayer.weight"]), 4 << depth
        names = ["formatLayer", *(f"main.convTranspose{level}" for level in range(1, depth)), "main.outlayer"]
        check_convolutions((state[f"{name}.weight"], 4 << level) for level, name in enumerate(names))
        layers: list[nn.Module] = []
        for level, name in enumerate(names):
            in_channels, out_channels, kernel_size, _ = state[f"{name}.weight"].shape
            conv = nn.ConvTranspose2d(
                in_channels, out_channels, kernel_size, stride=2 if level else 1, padding=1 if level else 0, bias=False
            )
            conv.load_state_dict({"weight": state[f"{name}.weight"]})
            if level == depth:
                layers += [conv, _create_output_activation(config, default_loss="DCGAN")]
                continue
            mean, variance, gain, bias = (
                state[f"main.batchNorm{level}.{key}"] for key in ("running_mean", "running_var", "weight", "bias")
            )
            conv.weight, conv.bias = fuse_conv_bn_weights(
                conv.weight, None, mean, variance, 1e-5, gain, bias, transpose=True
            )
            layers += [conv, nn.ReLU()]
        self.input_layer, self.layers = layers[0], nn.Sequential(*layers[1:])
        cast_network(self.requires_grad_(False), torch.float32)

    def forward(self, z: Tensor) -> Tensor:
        return self.layers(match_input_format(self.layers, self.input_layer(z[:, :, None, None])))

    def lower_precision(self, dtype: torch.dtype) -> None:
        cast_network(self.layers, dtype)
