"""Convert StyleGAN2's weights from its three published formats. Sizes and depths are read from the file."""

from collections.abc import Callable, Iterator
from itertools import count, takewhile
from typing import Any

import torch
from torch import Tensor

from generation.engine.checkpoints import convert_weights
from generation.engine.generators.stylegan2 import DenseWeights, LayerWeights, StyleGan2Weights

MAPPING_LR_MULTIPLIER = 0.01
MAX_RESOLUTION = 4096
# Settings that change the computation without changing any tensor's name, each with its supported value.
TENSORFLOW_SETTINGS = {
    "architecture": "skip",
    "nonlinearity": "lrelu",
    "mapping_nonlinearity": "lrelu",
    "normalize_latents": True,
    "resample_kernel": [1, 3, 3, 1],
    "label_size": 0,
}


def _list_indices(exists: Callable[[int], bool], start: int = 0) -> list[int]:
    """Return the consecutive indices from `start` for which `exists` is true."""
    return list(takewhile(exists, count(start)))


def _list_resolutions(exists: Callable[[int], bool]) -> list[int]:
    resolutions = [4 << level for level in _list_indices(lambda level: exists(4 << level))]
    if not resolutions or resolutions[-1] > MAX_RESOLUTION:
        raise ValueError(f"it has no StyleGAN2 blocks from 4 px up to at most {MAX_RESOLUTION} px")
    return resolutions


def convert_tensorflow_weights(network: Any) -> StyleGan2Weights:
    settings = network.static_kwargs
    for name, supported in TENSORFLOW_SETTINGS.items():
        if (value := settings.get(name, supported)) != supported:
            raise ValueError(f"its {name} is {value}, but only {supported} is supported in a TensorFlow pickle")
    root, mapping, synthesis = (
        convert_weights(dict(component.variables))
        for component in (network, network.components["mapping"], network.components["synthesis"])
    )
    noises = (synthesis[f"noise{noise_index}"] for noise_index in count())

    def convert_layer(name: str) -> LayerWeights:
        kernel = synthesis[f"{name}/weight"].permute(3, 2, 0, 1)
        style = DenseWeights.from_equalised(synthesis[f"{name}/mod_weight"].T, synthesis[f"{name}/mod_bias"] + 1)
        noise = None if name.endswith("ToRGB") else next(noises) * synthesis[f"{name}/noise_strength"]
        return LayerWeights(
            kernel.flip(2, 3) if name.endswith("_up") else kernel, synthesis[f"{name}/bias"], style, noise
        )

    lr_multiplier = settings.get("mapping_lrmul", MAPPING_LR_MULTIPLIER)
    return StyleGan2Weights(
        mapping=[
            DenseWeights.from_equalised(mapping[f"Dense{index}/weight"].T, mapping[f"Dense{index}/bias"], lr_multiplier)
            for index in _list_indices(lambda index: f"Dense{index}/weight" in mapping)
        ],
        mean_w=root["dlatent_avg"],
        constant=synthesis["4x4/Const/const"],
        blocks=[
            [
                convert_layer(f"{size}x{size}/{name}")
                for name in (["Conv", "ToRGB"] if size == 4 else ["Conv0_up", "Conv1", "ToRGB"])
            ]
            for size in _list_resolutions(lambda size: any(name.startswith(f"{size}x{size}/") for name in synthesis))
        ],
        clamp=settings.get("conv_clamp"),
    )


def _iterate_modules(persistent_object: Any, path: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    state = persistent_object["state"]
    yield path, state
    for name, child in state["_modules"].items():
        if child is not None:
            yield from _iterate_modules(child, f"{path}.{name}".lstrip("."))


def is_stylegan3(generator: Any) -> bool:
    return "synthesis.input" in dict(_iterate_modules(generator))


def convert_ada_weights(generator: Any) -> StyleGan2Weights:
    modules = dict(_iterate_modules(generator))
    values = convert_weights(
        {
            f"{path}.{name}": value
            for path, state in modules.items()
            for name, value in (state["_parameters"] | state["_buffers"]).items()
        }
    )
    if (architecture := modules["synthesis.b4"]["architecture"]) != "skip":
        raise ValueError(f"its architecture is {architecture}, not skip")

    def convert_dense(path: str) -> DenseWeights:
        return DenseWeights(
            values[f"{path}.weight"] * modules[path]["weight_gain"], values[f"{path}.bias"] * modules[path]["bias_gain"]
        )

    def convert_layer(path: str) -> LayerWeights:
        noise = None if path.endswith("torgb") else values[f"{path}.noise_const"] * values[f"{path}.noise_strength"]
        return LayerWeights(values[f"{path}.weight"], values[f"{path}.bias"], convert_dense(f"{path}.affine"), noise)

    return StyleGan2Weights(
        mapping=[
            convert_dense(f"mapping.fc{index}")
            for index in _list_indices(lambda index: f"mapping.fc{index}" in modules)
        ],
        mean_w=values["mapping.w_avg"],
        constant=values["synthesis.b4.const"],
        blocks=[
            [convert_layer(f"synthesis.b{size}.{name}") for name in ["conv0", "conv1", "torgb"][size == 4 :]]
            for size in _list_resolutions(lambda size: f"synthesis.b{size}" in modules)
        ],
        embedding=convert_dense("mapping.embed") if "mapping.embed" in modules else None,
        clamp=modules["synthesis.b4.conv1"]["conv_clamp"],
    )


def convert_rosinality_weights(content: dict[str, Any]) -> StyleGan2Weights:
    values = convert_weights({**content["g_ema"], "latent_avg": content.get("latent_avg")})
    rng = torch.Generator().manual_seed(0)

    def get_noise(noise_index: int) -> Tensor:
        # The earliest files store no noise, so they get noise from a fixed seed.
        size = 4 << ((noise_index + 1) // 2)
        return values.get(f"noises.noise_{noise_index}", torch.randn(size, size, generator=rng))

    def convert_layer(name: str, noise_index: int | None = None) -> LayerWeights:
        style = DenseWeights.from_equalised(
            values[f"{name}.conv.modulation.weight"], values[f"{name}.conv.modulation.bias"]
        )
        if noise_index is None:
            return LayerWeights(values[f"{name}.conv.weight"][0], values[f"{name}.bias"], style)
        scaled_noise = get_noise(noise_index) * values[f"{name}.noise.weight"]
        return LayerWeights(values[f"{name}.conv.weight"][0], values[f"{name}.activate.bias"], style, scaled_noise)

    resolutions = _list_resolutions(lambda size: size == 4 or f"to_rgbs.{size.bit_length() - 4}.bias" in values)
    return StyleGan2Weights(
        mapping=[
            DenseWeights.from_equalised(
                values[f"style.{index}.weight"], values[f"style.{index}.bias"], MAPPING_LR_MULTIPLIER
            )
            for index in _list_indices(lambda index: f"style.{index}.weight" in values, start=1)
        ],
        mean_w=values.get("latent_avg"),
        constant=values["input.input"],
        blocks=[
            [convert_layer("conv1", 0), convert_layer("to_rgb1")],
            *(
                [
                    convert_layer(f"convs.{2 * level}", 2 * level + 1),
                    convert_layer(f"convs.{2 * level + 1}", 2 * level + 2),
                    convert_layer(f"to_rgbs.{level}"),
                ]
                for level in range(len(resolutions) - 1)
            ),
        ],
    )
