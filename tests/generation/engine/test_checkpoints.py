import os
import pickle
import pickletools
import sys
import types
from argparse import Namespace
from collections import OrderedDict

import numpy as np
import pytest
import torch

from benchmarks.paper_baseline import create_random_weights, run_reference_stylegan2

from generation.engine import evolve, load_generator
from generation.engine.checkpoints import read_checkpoint
from generation.engine.errors import EngineError
from generation.engine.generators import stylegan2
from tests.support.checkpoints import create_tiny_dcgan

CHECKPOINT_NAMES = [
    *("stylegan2_ada.pkl", "stylegan2_ada_conditional.pkl", "stylegan2_tf.pkl", "stylegan2_rosinality.pt"),
    *("zoo_pgan.pth", "zoo_dcgan.pth"),
]


def load_on_cpu(path, **options):
    return load_generator(path, class_label=1 if "conditional" in path.name else None, device="cpu", **options)


@pytest.mark.parametrize("name", CHECKPOINT_NAMES)
def test_each_published_format_matches_the_upstream_images(reference_directory, name):
    path = reference_directory / "checkpoints" / name
    expected = np.load(path.with_suffix(".expected.npz"))

    np.testing.assert_allclose(load_on_cpu(path)(expected["z"]), expected["image"], rtol=0, atol=1e-4)
    if name.startswith("stylegan2"):
        np.testing.assert_allclose(
            load_on_cpu(path, truncation=0.7)(expected["z"]), expected["image_psi07"], rtol=0, atol=1e-4
        )


@pytest.mark.parametrize("name", CHECKPOINT_NAMES)
def test_each_format_searches_in_reduced_precision(reference_directory, name):
    generator = load_on_cpu(reference_directory / "checkpoints" / name)
    z = torch.randn(3, generator.latent_dim, generator=torch.Generator().manual_seed(0))
    exact = generator(z)

    assert 0 < (generator.copy_with_precision(torch.bfloat16)(z) - exact).norm() / exact.norm() < 0.05
    assert torch.equal(generator(z), exact)
    results = evolve(generator, lambda images: images.mean((1, 2, 3)), range(3), [8], 1, precision="bfloat16")
    assert sum(result.score - result.score0 for result in results) > 0


def test_scaling_activations_in_split_batches_equals_modulating_weights(monkeypatch):
    monkeypatch.setitem(stylegan2.MAX_ACTIVATION_ELEMENTS, "cpu", 2**13)
    weights, z = create_random_weights(size=32, width=16, channel_base=256), torch.randn(5, 16)

    expected = torch.cat([run_reference_stylegan2(weights, latent) for latent in z.split(1)])

    torch.testing.assert_close(stylegan2.StyleGan2(weights)(z), expected, rtol=0, atol=1e-4)


def test_load_generator_reads_the_numpy_1_module_path(reference_directory, tmp_path):
    content = (reference_directory / "checkpoints/stylegan2_tf.pkl").read_bytes()
    # FRAME opcodes hold byte counts, so they are removed before the pickle is edited.
    operations = list(pickletools.genops(content))
    end_offsets = [offset for _, _, offset in operations[1:]] + [len(content)]
    unframed = b"".join(
        content[offset:end]
        for (opcode, _, offset), end in zip(operations, end_offsets, strict=True)
        if opcode.name != "FRAME"
    )
    numpy_1_content = unframed.replace(b"\x16numpy._core.", b"\x15numpy.core.").replace(
        b"cnumpy._core.", b"cnumpy.core."
    )
    (tmp_path / "old.pkl").write_bytes(numpy_1_content)

    assert b"numpy._core" not in numpy_1_content
    assert load_on_cpu(tmp_path / "old.pkl").size == 64


def test_load_generator_reads_a_rosinality_checkpoint_without_latent_avg(reference_directory, tmp_path):
    saved = read_checkpoint(reference_directory / "checkpoints/stylegan2_rosinality.pt")
    torch.save({"g_ema": saved["g_ema"], "args": Namespace(size=64), "g_optim": {"state": {}}}, tmp_path / "a.pt")
    z = torch.randn(2, 64)

    first, second = (load_on_cpu(tmp_path / "a.pt", truncation=0.5)(z) for _ in range(2))

    assert torch.equal(first, second)
    assert torch.equal(
        load_on_cpu(tmp_path / "a.pt")(z), load_on_cpu(reference_directory / "checkpoints/stylegan2_rosinality.pt")(z)
    )


@pytest.mark.parametrize("name", CHECKPOINT_NAMES)
@pytest.mark.parametrize("fraction", [0.002, 0.6])
def test_load_generator_reports_a_truncated_file(reference_directory, tmp_path, name, fraction):
    content = (reference_directory / "checkpoints" / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(fraction * len(content))])

    with pytest.raises(EngineError, match="is truncated"):
        load_on_cpu(tmp_path / name)


def test_read_checkpoint_restores_dtypes_and_shared_storage_from_the_legacy_format(tmp_path):
    base = torch.arange(24.0).view(4, 6)
    dtypes = (torch.float64, torch.float16, torch.bfloat16, torch.int64, torch.uint8, torch.bool)
    expected = {str(dtype): base.to(dtype) for dtype in dtypes} | {"view": base.T[1:, 2:], "base": base}
    expected |= {"empty": torch.zeros(0, 3), "scalar": torch.tensor(7), "parameter": torch.nn.Parameter(base + 1)}
    extras = {"shape": base.shape, "device": base.device, "tags": {"a"}, "bytes": b"\xff", "args": Namespace(size=4)}
    torch.save({"state": expected, **extras}, tmp_path / "a.pt", _use_new_zipfile_serialization=False)

    content = read_checkpoint(tmp_path / "a.pt")

    torch.testing.assert_close(content["state"], expected, rtol=0, atol=0)
    assert content["args"].size == 4


def test_read_checkpoint_reads_an_ordered_dict_as_python_2_pickled_it(tmp_path):
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(PickledCall(OrderedDict, [["weight", 1]]), protocol=2))

    assert read_checkpoint(tmp_path / "a.pkl") == {"weight": 1}


def test_load_generator_rejects_a_zip_checkpoint_with_one_changed_weight(tmp_path):
    content = create_tiny_dcgan()
    torch.save(content, path := tmp_path / "a.pth")
    assert load_on_cpu(path).size == 16
    data = bytearray(path.read_bytes())
    data[data.index(content["netG"]["formatLayer.weight"].numpy().tobytes())] ^= 1
    path.write_bytes(data)

    with pytest.raises(EngineError, match=r"is truncated or damaged \(a/data/0 fails its CRC check\)"):
        load_on_cpu(path)


@pytest.mark.parametrize(
    ("error", "message", "is_retryable"),
    [
        (
            RuntimeError("unsupported version 99"),
            r"intact zip file, but torch \S+ cannot load it \(unsupported version",
            False,
        ),
        (MemoryError(), "there is not enough memory", True),
    ],
)
def test_read_checkpoint_reports_and_logs_the_cause(tmp_path, monkeypatch, caplog, error, message, is_retryable):
    def raise_error(*_, **__):
        raise error

    torch.save(create_tiny_dcgan(), tmp_path / "a.pth")
    monkeypatch.setattr(torch, "load", raise_error)

    with pytest.raises(EngineError, match=message) as raised:
        read_checkpoint(tmp_path / "a.pth")

    assert raised.value.retryable == is_retryable
    assert f"a.pth raised {type(error).__name__}: {error}" in caplog.text


def test_read_checkpoint_reports_an_operating_system_error(tmp_path):
    with pytest.raises(EngineError, match="could not be read: Is a directory") as raised:
        read_checkpoint(tmp_path)

    assert raised.value.retryable


@pytest.mark.parametrize("name", ["zoo_pgan.pth", "zoo_dcgan.pth"])
@pytest.mark.parametrize(("loss", "has_tanh"), [("MSE", True), ("DCGAN", True), ("WGANGP", False), ("Logistic", False)])
def test_zoo_output_activation_follows_the_loss(reference_directory, tmp_path, name, loss, has_tanh):
    path = reference_directory / "checkpoints" / name
    content, expected = read_checkpoint(path), np.load(path.with_suffix(".expected.npz"))
    linear = np.arctanh(expected["image"]) if content["config"].lossCriterion == "DCGAN" else expected["image"]
    torch.save(content | {"config": vars(content["config"]) | {"lossCriterion": loss}}, tmp_path / name)

    images = load_on_cpu(tmp_path / name)(expected["z"])

    np.testing.assert_allclose(images, np.tanh(linear) if has_tanh else linear, rtol=0, atol=1e-4)
    assert np.abs(np.tanh(linear) - linear).max() > 1e-3


class PickledCall:
    """Pickles as a call of `function`."""

    def __init__(self, function, *arguments):
        self.call = (function, arguments)

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("container", ["pickle", "torch", "legacy torch", "nested"])
def test_load_generator_rejects_a_file_with_code_without_executing_it(tmp_path, container):
    path, payload = tmp_path / "model.pkl", {"G_ema": PickledCall(os.mkdir, str(tmp_path / "executed"))}
    if container == "pickle":
        path.write_bytes(pickle.dumps(payload))
    else:
        torch.save(payload, path, _use_new_zipfile_serialization=container == "torch")
    if container == "nested":
        path.write_bytes(pickle.dumps(PickledCall(torch.storage._load_from_bytes, path.read_bytes())))

    with pytest.raises(EngineError, match=r"contains code: loading it would call posix\.mkdir"):
        load_on_cpu(path)

    assert not (tmp_path / "executed").exists()


def test_load_generator_reports_stylegan3_as_unsupported(tmp_path, monkeypatch):
    def _reconstruct_persistent_obj(meta):
        raise AssertionError

    module = types.ModuleType("torch_utils.persistence")
    module._reconstruct_persistent_obj = _reconstruct_persistent_obj
    _reconstruct_persistent_obj.__module__, _reconstruct_persistent_obj.__qualname__ = (
        module.__name__,
        "_reconstruct_persistent_obj",
    )
    monkeypatch.setitem(sys.modules, "torch_utils", types.ModuleType("torch_utils"))
    monkeypatch.setitem(sys.modules, module.__name__, module)

    def create_network(**children):
        return PickledCall(
            _reconstruct_persistent_obj, {"module_src": "raise SystemExit", "state": {"_modules": children}}
        )

    (tmp_path / "a.pkl").write_bytes(
        pickle.dumps(
            {"G_ema": create_network(synthesis=create_network(input=create_network(), L0_36_512=create_network()))}
        )
    )

    with pytest.raises(EngineError, match="contains a StyleGAN3 network"):
        load_on_cpu(tmp_path / "a.pkl")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "has an unknown format"),
        (b"<html>Quota exceeded</html>", "has an unknown format"),
        (pickle.dumps({}), r"does not contain a StyleGAN2, .* \(it is empty\)"),
        (pickle.dumps({"weights": 1}), r"does not contain a StyleGAN2, .* \(it has the keys weights\)"),
        (pickle.dumps([1, 2, 3]), r"does not contain a StyleGAN2, .* has no attribute 'static_kwargs'"),
    ],
)
def test_load_generator_rejects_a_file_that_is_not_a_generator(tmp_path, content, message):
    (tmp_path / "a.pkl").write_bytes(content)

    with pytest.raises(EngineError, match=message) as raised:
        load_on_cpu(tmp_path / "a.pkl")

    assert not raised.value.retryable


@pytest.mark.parametrize("name", CHECKPOINT_NAMES)
def test_load_generator_rejects_a_corrupt_signature(reference_directory, tmp_path, name):
    content = (reference_directory / "checkpoints" / name).read_bytes()
    (tmp_path / name).write_bytes(b"\xff" + content[1:])

    with pytest.raises(EngineError, match=f"{name} has an unknown format"):
        load_on_cpu(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "original", "corrupted", "message"),
    [
        ("stylegan2_ada.pkl", b"G_ema", b"G_emb", r"does not contain .* \(it has the keys .*G_emb"),
        ("stylegan2_ada.pkl", b"skip", b"skap", r"does not contain .* \(its architecture is skap, not skip\)"),
        ("stylegan2_ada.pkl", b"w_avg", b"w_avh", r"does not contain .* \(it has no key 'mapping.w_avg'\)"),
        ("stylegan2_ada.pkl", b"OrderedDict", b"OrderedDicu", "contains code: .* would call collections.OrderedDicu"),
        (
            "stylegan2_ada_conditional.pkl",
            b"bias_gain",
            b"bias_gaio",
            r"does not contain .* \(it has no key 'bias_gain'",
        ),
        ("stylegan2_tf.pkl", b"dlatent_avg", b"dlatent_avh", r"does not contain .* \(it has no key 'dlatent_avg'\)"),
        ("stylegan2_tf.pkl", b"\x80\x04\x95", b"\x80\x04\xff", r"is truncated or damaged \(at position 2, opcode"),
        ("stylegan2_rosinality.pt", b"g_ema", b"g_emb", r"does not contain .* \(it has the keys .*g_emb"),
        ("zoo_pgan.pth", b"formatLayer", b"formatLayes", r"does not contain .* \(it has no key 'formatLayer.weight'\)"),
        (
            "zoo_dcgan.pth",
            b"formatLayer",
            b"formatLayes",
            r"does not contain .* \(it has no key 'formatLayer.weight'\)",
        ),
    ],
)
def test_load_generator_names_the_cause_of_corruption(
    reference_directory, tmp_path, name, original, corrupted, message
):
    content = (reference_directory / "checkpoints" / name).read_bytes()
    (tmp_path / name).write_bytes(content.replace(original, corrupted))

    with pytest.raises(EngineError, match=f"{name} {message}") as raised:
        load_on_cpu(tmp_path / name)

    assert not raised.value.retryable


@pytest.mark.parametrize(
    ("name", "options", "expected_path", "message"),
    [
        ("stylegan2_ada_conditional.pkl", {}, ("class_label",), "needs a class from 0 to 4"),
        ("stylegan2_ada_conditional.pkl", {"class_label": 5}, ("class_label",), "needs a class from 0 to 4"),
        ("stylegan2_ada.pkl", {"class_label": 0}, ("class_label",), "has no classes"),
        ("stylegan2_ada.pkl", {"truncation": 3}, ("truncation",), "must be a number from 0 to 2, not 3"),
        ("zoo_pgan.pth", {"truncation": 0.7}, ("truncation",), "has no truncation"),
    ],
)
def test_load_generator_rejects_an_invalid_option(reference_directory, name, options, expected_path, message):
    with pytest.raises(EngineError, match=message) as raised:
        load_generator(reference_directory / "checkpoints" / name, **options)

    assert ([error.path for error in raised.value.errors], raised.value.retryable) == ([expected_path], False)
