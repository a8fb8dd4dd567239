"""Replay a function as a CUDA graph, which replaces its hundreds of kernel launches with one."""

import gc
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only


class GraphedFunction:
    """Wraps a function of one CUDA tensor that never synchronises with the device. Each call runs it exactly once.

    For each input shape, the first `warmup_count` calls run eagerly, so that libraries can plan and compile.
    """

    def __init__(self, function: Callable[[Tensor], Any], device: torch.device, warmup_count: int = 1) -> None:
        self.function, self.device, self.warmup_count = function, device, warmup_count
        self.stream = torch.cuda.Stream(device)
        # Graphs can share their memory, since they run one at a time and their outputs are copied.
        self.pool = torch.cuda.graph_pool_handle()
        self.call_counts: Counter[torch.Size] = Counter()
        self.graphs: dict[torch.Size, tuple[torch.cuda.CUDAGraph, Tensor, Any]] = {}

    def __call__(self, argument: Tensor) -> Any:
        with torch.cuda.device(self.device):
            if argument.shape not in self.graphs:
                self.call_counts[argument.shape] += 1
                if self.call_counts[argument.shape] <= self.warmup_count:
                    return self._run_eagerly(argument)
                self._capture_graph(argument)
            graph, static_argument, static_output = self.graphs[argument.shape]
            static_argument.copy_(argument)
            graph.replay()
            return tree_map_only(Tensor, Tensor.clone, static_output)

    def _run_eagerly(self, argument: Tensor) -> Any:
        # Autograd and cuBLAS keep state for each stream, so the warm-up uses the stream of the capture.
        caller_stream = torch.cuda.current_stream()
        self.stream.wait_stream(caller_stream)
        try:
            with torch.cuda.stream(self.stream):
                return self.function(argument)
        finally:
            caller_stream.wait_stream(self.stream)

    def _capture_graph(self, argument: Tensor) -> None:
        graph, static_argument = torch.cuda.CUDAGraph(), argument.clone()
        # A garbage collection could destroy another graph, which CUDA forbids during a capture.
        was_gc_enabled = gc.isenabled()
        gc.disable()
        try:
            with torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"):
                static_output = self.function(static_argument)
        finally:
            if was_gc_enabled:
                gc.enable()
        self.graphs[argument.shape] = graph, static_argument, static_output
