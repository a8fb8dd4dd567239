"""Read Koncept512's weights from its authors' Keras HDF5 file, without TensorFlow.

Like Keras's `load_weights`, this matches layers by their order and checks their shapes. Their names are ignored.
"""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
import torch
from timm.layers import ConvNormAct
from torch import nn

from generation.engine.checkpoints import create_read_error, translate_structure_errors
from generation.engine.errors import EngineError
from generation.engine.scorers.inception import Koncept512, create_backbone, create_koncept_head


def read_koncept512(path: Path) -> Koncept512:
    try:
        if not h5py.is_hdf5(path):
            raise EngineError(f"{path} has an unknown format: Koncept512's weights are a Keras HDF5 file.")
        with h5py.File(path) as file, translate_structure_errors(path, "Koncept512's weights"):
            return _convert_layers(file.get("model_weights", file))
    except OSError as error:
        raise create_read_error(path, error) from error


def _convert_layers(root: h5py.Group) -> Koncept512:
    backbone, head = create_backbone(), create_koncept_head()
    modules = [*_iterate_in_keras_order(backbone), *(module for module in head if not isinstance(module, nn.ReLU))]
    layers = [root[name] for name in root.attrs["layer_names"] if len(root[name].attrs["weight_names"])]
    if len(layers) != len(modules):
        raise ValueError(f"it has {len(layers)} layers with weights, not {len(modules)}")
    for module, layer in zip(modules, layers, strict=True):
        _load_layer(module, layer)
    return Koncept512(backbone, head)


def _iterate_in_keras_order(module: nn.Module) -> Iterator[nn.Module]:
    """Keras lists layers by decreasing distance from the output, so parallel branches interleave from their ends."""
    if isinstance(module, ConvNormAct):
        yield from (module.conv, module.bn)
    elif isinstance(module, nn.Conv2d):
        yield module
    else:
        children = dict(module.named_children())
        branches = [list(_iterate_in_keras_order(children.pop(name))) for name in list(children) if "branch" in name]
        for distance in range(max(map(len, branches), default=0), 0, -1):
            yield from (branch[-distance] for branch in branches if len(branch) >= distance)
        for child in children.values():
            yield from _iterate_in_keras_order(child)


@torch.no_grad()
def _load_layer(module: nn.Module, layer: h5py.Group) -> None:
    # Both libraries order a layer's tensors alike: kernel and bias, or scale, shift, mean and variance.
    targets = [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
    if isinstance(module, nn.BatchNorm2d):
        # The backbone's batch norms have no scale.
        targets.pop(0).fill_(1)
    # Keras stores kernels as height × width × in × out, and dense weights as in × out.
    targets = [target.permute(2, 3, 1, 0) if target.ndim == 4 else target.t() for target in targets]
    datasets = [layer[name] for name in layer.attrs["weight_names"]]
    # The shapes are checked before any data is read, so that an invalid file cannot exhaust the memory.
    shapes, expected_shapes = ([tuple(item.shape) for item in items] for items in (datasets, targets))
    if shapes != expected_shapes:
        raise ValueError(f"layer {layer.name} has shapes {shapes}, not {expected_shapes}")
    for target, dataset in zip(targets, datasets, strict=True):
        target.copy_(torch.from_numpy(np.asarray(dataset, np.float32)))
