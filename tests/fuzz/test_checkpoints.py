import io
import pickle
import re

import pytest
import torch
from safetensors.torch import save

from generation.engine import load_generator
from generation.engine.checkpoints import read_checkpoint
from generation.engine.errors import ClassLabelError, EngineError
from tests.fuzz.harness import get_error_message, run_fuzz_cases
from tests.fuzz.mutations import VALUES, mutate_bytes, mutate_values
from tests.support.checkpoints import create_tiny_dcgan
from tests.support.transfers import read_zip, write_zip

TENSORS = [
    *map(torch.ones, [(), (0,), (1,), (3, 3), (4, 4, 1, 1), (4, 4, 5, 5), (0, 2**30), (4, 0, 4, 4), (1, 1, 5000, 1)]),
    *(torch.ones(4, dtype=dtype) for dtype in (torch.int64, torch.bool, torch.complex64, torch.float16)),
    torch.ones(1).expand(2**14, 2**14, 4, 4),
    torch.full((4,), float("nan")),
    torch.full((4,), -1e38),
]


def serialise_torch(content, is_zip=True):
    torch.save(content, file := io.BytesIO(), _use_new_zipfile_serialization=is_zip)
    return file.getvalue()


def load_and_generate(path, content):
    path.write_bytes(content)
    try:
        generator = load_generator(path, device="cpu")
    except ClassLabelError:
        raise
    except EngineError as error:
        assert str(error).startswith(str(path))  # noqa: PT017
        raise
    image = generator(torch.ones(1, generator.latent_dim))
    assert image.shape == (1, 3, generator.size, generator.size)


def test_mutated_bytes_raise_only_user_errors(reference_directory, tmp_path):
    published_paths = [
        path
        for path in sorted((reference_directory / "checkpoints").iterdir())
        if path.suffix in (".pkl", ".pt", ".pth")
    ]
    valid_contents = [
        *(path.read_bytes() for path in published_paths),
        serialise_torch(create_tiny_dcgan(), is_zip=False),
        save(create_tiny_dcgan()["netG"]),
    ]

    def load_mutated(rng):
        content = rng.choice(valid_contents)
        if content.startswith(b"PK") and rng.random() < 0.7:
            files = read_zip(io.BytesIO(content))
            name = next(name for name in files if name.endswith("data.pkl"))
            content = write_zip(io.BytesIO(), files | {name: mutate_bytes(rng, files[name])}).getvalue()
        else:
            content = mutate_bytes(rng, content)
        load_and_generate(tmp_path / "model", content)

    run_fuzz_cases(80, load_mutated)


@pytest.mark.filterwarnings("ignore:Casting complex")
def test_mutated_contents_raise_only_user_errors(reference_directory, tmp_path):
    valid_contents = [create_tiny_dcgan(), read_checkpoint(reference_directory / "checkpoints/stylegan2_rosinality.pt")]
    pgan = read_checkpoint(reference_directory / "checkpoints/zoo_pgan.pth")
    valid_contents.append(
        pgan | {"config": pgan["config"] if isinstance(pgan["config"], dict) else vars(pgan["config"])}
    )

    def load_mutated(rng):
        content = mutate_values(rng, rng.choice(valid_contents), [*VALUES, *TENSORS])
        load_and_generate(tmp_path / "model", serialise_torch(content, is_zip=rng.random() < 0.5))

    run_fuzz_cases(60, load_mutated)


def create_doubling_nest(container_type, depth=60):
    value = 0
    for _ in range(depth):
        value = container_type([value, value])
    return value


def create_wide_dcgan():
    """Return a checkpoint of under 2 MB, with 2,048 channels at 4,096 px."""
    state = create_tiny_dcgan(width=1)["netG"]
    for level in range(1, 10):
        out_channels = 2048 if level == 9 else 1
        state[f"main.convTranspose{level}.weight"] = torch.ones(1, out_channels, 4, 4)
        for key in ("running_mean", "running_var", "weight", "bias"):
            state[f"main.batchNorm{level}.{key}"] = torch.ones(out_channels)
    return {"config": {}, "netG": state | {"main.outlayer.weight": torch.ones(2048, 3, 4, 4)}}


def replace_pickle(content):
    """Return a torch zip file whose pickle is `content`."""
    return write_zip(io.BytesIO(), read_zip(io.BytesIO(serialise_torch({}))) | {"archive/data.pkl": content}).getvalue()


# Each case has a function that returns the file, and a pattern for the error message.
RESOURCE_EXHAUSTION_CASES = {
    "memo index of 2**31": (
        lambda: b"\x80\x02Nr\xff\xff\xff\x7f.",
        r"is truncated or damaged \(a pickle memo index is out of range",
    ),
    "length of 2**40": (
        lambda: b"\x80\x04\x8e" + (2**40).to_bytes(8, "little") + b"x.",
        r"is truncated or damaged \(expected 1099511627776 bytes",
    ),
    "doubling tuple as a key": (
        lambda: b"\x80\x02}K\x00" + b"2\x86" * 60 + b"Ns.",
        "exceeds the limits for a checkpoint: it has a tuple of more than 10,000 nested items",
    ),
    "deep tuple as a key": (
        lambda: b"\x80\x02})" + b"\x85" * 900_000 + b"Ns.",
        "exceeds the limits for a checkpoint: it has a tuple of more than 10,000 nested items",
    ),
    "doubling list": (
        lambda: pickle.dumps({"g_ema": {"weight": create_doubling_nest(list)}}),
        "exceeds the limits for a checkpoint: its contents expand",
    ),
    "bytearray": (
        lambda: replace_pickle(b"\x80\x02cbuiltins\nbytearray\n\x8a\x05\0\0\0\0\x01\x85R."),
        "exceeds the limits for a checkpoint: it allocates a bytearray",
    ),
    "compressed zeros": (
        lambda: write_zip(io.BytesIO(), read_zip(io.BytesIO(serialise_torch(torch.zeros(10**7))))).getvalue(),
        "exceeds the limits for a checkpoint: it decompresses",
    ),
    "expanded scalar": (
        lambda: serialise_torch({"g_ema": {"weight": torch.ones(1).expand(2**30)}}),
        "exceeds the limits for a checkpoint: its contents expand",
    ),
    "storage of 2**40 elements": (
        lambda: serialise_torch(torch.zeros(77), is_zip=False).replace(
            b"KM", b"\x8a\x06" + (2**40).to_bytes(6, "little")
        ),
        r"is truncated or damaged \(it is shorter than the tensors it declares",
    ),
    "oversized layer": (
        lambda: serialise_torch(create_wide_dcgan()),
        r"does not contain .* \(its layers at 2048 px are far larger",
    ),
}


@pytest.mark.parametrize("name", RESOURCE_EXHAUSTION_CASES)
def test_load_generator_rejects_a_file_that_would_exhaust_resources(tmp_path, name):
    create_content, expected_pattern = RESOURCE_EXHAUSTION_CASES[name]
    content = create_content()

    message = get_error_message(lambda: load_and_generate(tmp_path / "model", content))

    assert re.search(f"model {expected_pattern}", message)
