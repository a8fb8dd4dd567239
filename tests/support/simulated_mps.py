"""Simulate MPS on the CPU, with its restrictions: no float64, no numpy(), and no operator across two devices."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

CPU, MPS = torch.device("cpu"), torch.device("mps")
# These accept tensors on two devices.
TRANSFER_FUNCTIONS = {"copy_", "to", "__getitem__", "__set__", "_has_compatible_shallow_copy_type"}


def is_on_mps(tensor):
    return not tensor.is_mkldnn and getattr(tensor.untyped_storage(), "is_simulated_mps", False)


def get_tensors(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


class SimulatedMps(TorchFunctionMode):
    """`overrides` maps a function's name to the implementation that runs when its arguments are on MPS."""

    def __init__(self):
        super().__init__()
        self.overrides = {}

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        if name in ("_parse_to", "device"):
            return function(*args, **kwargs)
        inputs = get_tensors((args, kwargs))
        has_mps_input = any(map(is_on_mps, inputs))
        if has_mps_input:
            if function == torch.Tensor.device.__get__:
                return MPS
            if name in ("numpy", "__array__"):
                raise TypeError("can't convert mps:0 device type tensor to numpy.")
            if name not in TRANSFER_FUNCTIONS and any(tensor.ndim and not is_on_mps(tensor) for tensor in inputs):
                raise RuntimeError(f"{name} expected all tensors to be on the same device, but found mps:0 and cpu.")
            function = self.overrides.get(name, function)

        devices = [CPU] if name == "cpu" else [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.device)]
        is_output_on_mps = devices[0] == MPS if devices else has_mps_input
        if MPS in devices:
            args, kwargs = tree_map(lambda x: CPU if isinstance(x, torch.device) else x, (args, kwargs))
        output = function(*args, **kwargs)
        if devices and is_output_on_mps != has_mps_input:
            output = output.clone()
        for tensor in get_tensors(output) if is_output_on_mps else ():
            if tensor.dtype == torch.float64:
                raise TypeError("Cannot convert a MPS Tensor to float64 dtype.")
            tensor.untyped_storage().is_simulated_mps = True
        return output
