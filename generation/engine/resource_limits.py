"""Limits on what a checkpoint may describe.

A few bytes can describe very large objects or a very large network, so these checks run before either is built.
"""

import math
import pickletools
from collections.abc import Iterable
from typing import IO, Any

import numpy as np
from torch import Tensor

MAX_OPCODE_COUNT = 1_000_000
MAX_TUPLE_SIZE = 10_000
MAX_OBJECT_COUNT = 1_000_000
# By the count in check_convolutions, StyleGAN2 at 1,024 px has 2**26 activations in its largest layer, and 2**37
# multiplications in total.
MAX_ACTIVATION_COUNT = 2**28
MAX_MULTIPLICATION_COUNT = 2**40


class ResourceLimitError(ValueError):
    """The message names the limit that the file exceeds."""


def check_pickle(file: IO[bytes]) -> None:
    """Simulate one pickle's stack without building any object, tracking only the nested size of each tuple.

    A tuple that contains another twice, nested 60 levels deep, would take 2**60 steps to hash as a key.
    """
    stack: list[int] = []
    marks: list[int] = []
    memo: dict[Any, int] = {}
    for index, (opcode, argument, _) in enumerate(pickletools.genops(file)):
        if index == MAX_OPCODE_COUNT:
            raise ResourceLimitError(f"it has more than {MAX_OPCODE_COUNT:,} pickle opcodes")
        # torch allows a file to call bytearray, with any length.
        if opcode.name == "GLOBAL" and str(argument).endswith(" bytearray"):
            raise ResourceLimitError("it allocates a bytearray")
        if opcode.name == "MARK":
            marks.append(len(stack))
        elif opcode.name == "MEMOIZE" or opcode.name.endswith("PUT"):
            # The unpickler allocates a memo entry for every index up to this one.
            if (argument or 0) > MAX_OPCODE_COUNT:
                raise ValueError("a pickle memo index is out of range")
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif opcode.name == "DUP" or opcode.name.endswith("GET"):
            stack.append(stack[-1] if opcode.name == "DUP" else memo[argument])
        else:
            operands, start = opcode.stack_before, len(stack) - len(opcode.stack_before)
            if pickletools.markobject in operands:
                start = marks.pop() - operands.index(pickletools.markobject)
            if (size := 1 + sum(stack[start:]) if "TUPLE" in opcode.name else 1) > MAX_TUPLE_SIZE:
                raise ResourceLimitError(f"it has a tuple of more than {MAX_TUPLE_SIZE:,} nested items")
            stack[start:] = [size] * len(opcode.stack_after)


def check_contents(content: Any, file_size: int) -> None:
    """Limit the objects and tensor elements in `content`. An object counts once per reference, as a traversal would."""
    counts_by_id: dict[int, tuple[int, int]] = {}

    def count_objects_and_elements(value: Any) -> tuple[int, int]:
        if id(value) not in counts_by_id:
            # A dimension of length 0 would cancel the other dimensions in the product.
            own_count = math.prod(max(n, 1) for n in value.shape) if isinstance(value, Tensor | np.ndarray) else 0
            child_counts = list(map(count_objects_and_elements, _iterate_children(value)))
            counts_by_id[id(value)] = (
                1 + sum(count for count, _ in child_counts),
                own_count + sum(count for _, count in child_counts),
            )
        return counts_by_id[id(value)]

    object_count, element_count = count_objects_and_elements(content)
    # The factor allows for tied weights, which are stored once.
    if object_count > MAX_OBJECT_COUNT or element_count > 2 * file_size:
        raise ResourceLimitError("its contents expand to far more than the file size")


def _iterate_children(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        yield from value.keys()
        yield from value.values()
    elif isinstance(value, list | tuple | set | frozenset):
        yield from value
    if not callable(value) and hasattr(value, "__dict__"):
        yield from vars(value).values()


def check_convolutions(layers: Iterable[tuple[Tensor, int]]) -> None:
    """`layers` has each convolution's kernel and output resolution."""
    multiplication_count = 0
    for kernel, resolution in layers:
        multiplication_count += kernel.numel() * resolution**2
        if kernel.ndim != 4 or not kernel.shape[2] == kernel.shape[3] <= 4:
            raise ValueError(f"it has a kernel of shape {tuple(kernel.shape)}")
        if (
            min(kernel.shape[:2]) < 1
            or max(kernel.shape[:2]) * resolution**2 > MAX_ACTIVATION_COUNT
            or multiplication_count > MAX_MULTIPLICATION_COUNT
        ):
            raise ValueError(f"its layers at {resolution} px are far larger than any published model's")
