import pytest
import torch

from generation.engine.hardware import get_default_device


@pytest.fixture
def unsupported_gpu(monkeypatch):
    """What torch reports on a V100 when its kernels start at sm_75."""

    def raise_launch_error(*_, **__):
        raise torch.AcceleratorError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch, "ones", raise_launch_error)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla V100")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (7, 0))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80"])
    get_default_device.cache_clear()
    yield
    get_default_device.cache_clear()


def test_best_device_is_the_cpu_with_one_warning_when_torch_has_no_kernels_for_the_gpu(unsupported_gpu, caplog):
    assert [get_default_device().type for _ in range(2)] == ["cpu", "cpu"]

    (message,) = caplog.messages
    assert "no kernels for the Tesla V100 (sm_70), only for sm_75, sm_80, so the CPU is used" in message
