import platform

import pytest

from copilot_proxy.catalogue import find_entry
from copilot_proxy.deploy import hardware
from copilot_proxy.deploy.hardware import Hardware, choose_model, find_hardware
from copilot_proxy.settings import Settings
from tests.deploy.programs import RTX_3090


@pytest.mark.parametrize(
    ("kind", "size", "free", "on_disk", "chosen", "reason"),
    [
        ("cpu", 2, 20, "", "0.5b", "keep up with typing on a 2-core CPU"),
        ("cpu", 8, 20, "", "1.5b", "8-core"),
        ("cpu", 64, 200, "", "1.5b", "64-core"),
        ("cpu", 8, 2, "", "0.5b", "only 2.0 GB is free"),
        ("cpu", 8, 2, "1.5b", "1.5b", "8-core"),
        ("apple", 16, 2, "", "1.5b", "Apple silicon with 16 GB"),
        ("apple", 64, 40, "", "7b", "64 GB"),
        ("gpu", 2, 20, "", "0.5b", "a GPU with 2 GB"),
        ("gpu", 8, 20, "", "1.5b", "8 GB"),
        ("gpu", 24, 20, "", "7b", "24 GB"),
        ("gpu", 80, 20, "", "14b", "80 GB"),
        ("gpu", 24, 20, "0.5b", "0.5b", "already; a GPU with 24 GB could run qwen2.5-coder-7b"),
    ],
)
def test_the_model_fits_the_machine(kind, size, free, on_disk, chosen, reason):
    choice = choose_model(Hardware(kind, size, free * 1e9), f"qwen2.5-coder-{on_disk}".__eq__)
    assert choice.name == f"qwen2.5-coder-{chosen}"
    assert reason in choice.reason
    assert find_entry(choice.name).licence == "Apache-2.0"


@pytest.mark.parametrize(
    ("has_gpu_build", "device", "found"),
    [(True, "auto", ("gpu", 24)), (True, "cpu", ("cpu", 1)), (False, "auto", ("cpu", 1))],
)
def test_a_gpu_counts_only_if_it_will_be_used(programs, monkeypatch, has_gpu_build, device, found):
    programs.gpus(RTX_3090)
    monkeypatch.setattr(platform, "system", lambda: "Linux")
    monkeypatch.setattr(hardware, "_has_gpu_build", lambda: has_gpu_build)
    assert find_hardware(Settings(device=device, threads=1))[:2] == found
