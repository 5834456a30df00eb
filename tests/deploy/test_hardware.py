import platform

import pytest

from copilot_proxy.catalogue import find_entry
from copilot_proxy.deploy import bandwidth, hardware
from copilot_proxy.deploy.hardware import Hardware, choose_model, find_hardware
from copilot_proxy.settings import Settings
from tests.deploy.programs import RTX_3090


@pytest.mark.parametrize(
    ("kind", "size", "free", "on_disk", "chosen", "reason"),
    [
        ("small cpu", 2, 20, "", "0.5b", "keep up with typing on a 2-core CPU"),
        ("cpu", 60, 20, "", "0.5b", "a CPU that reads 60 GB a second"),
        ("cpu", 30, 20, "1.5b", "1.5b", "which you have already"),
        ("cpu", 80, 20, "", "1.5b", "80 GB a second"),
        ("cpu", 400, 200, "", "1.5b", "400 GB a second"),
        ("cpu", 80, 2, "", "0.5b", "only 2.0 GB is free"),
        ("cpu", 80, 2, "1.5b", "1.5b", "80 GB a second"),
        ("apple", 16, 2, "", "1.5b", "Apple silicon with 16 GB"),
        ("apple", 36, 20, "", "1.5b", "36 GB"),
        ("apple max", 64, 40, "", "7b", "64 GB"),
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
    [
        (True, "auto", ("gpu", 24)),
        (True, "cpu", ("small cpu", 1)),
        (False, "auto", ("small cpu", 1)),
    ],
)
def test_a_gpu_counts_only_if_it_will_be_used(programs, monkeypatch, has_gpu_build, device, found):
    programs.gpus(RTX_3090)
    monkeypatch.setattr(platform, "system", lambda: "Linux")
    monkeypatch.setattr(hardware, "_has_gpu_build", lambda: has_gpu_build)
    assert find_hardware(Settings(device=device, threads=1))[:2] == found


@pytest.mark.parametrize(("chip", "kind"), [("M3 Pro", "apple"), ("M2 Ultra", "apple max")])
def test_apple_chips_are_told_apart_by_name(monkeypatch, chip, kind):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    monkeypatch.setattr(hardware, "_has_gpu_build", lambda: True)
    monkeypatch.setattr(hardware, "output_of", lambda *_: f"Apple {chip}\n")
    assert find_hardware(Settings()).kind == kind


@pytest.mark.parametrize(
    ("old", "new", "again"),
    [("", "", 50), ('"version": 1', '"version": 2', 20), ('["', '["other ', 20), ("{", "[", 20)],
)
def test_a_cpu_is_measured_once_unless_the_record_is_unfit(tmp_path, monkeypatch, old, new, again):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(hardware.machine, "usable_cores", lambda: 8)
    measurements = iter([50, 20])
    monkeypatch.setattr(bandwidth, "measure_bandwidth", lambda _: next(measurements))
    settings = Settings(device="cpu", threads=8)
    assert find_hardware(settings)[:2] == ("cpu", 50)
    record = tmp_path / "copilot-proxy/bandwidth.json"
    record.write_text(record.read_text().replace(old, new))
    assert find_hardware(settings)[:2] == ("cpu", again)


def test_the_measurement_is_one_that_memory_could_give(monkeypatch):
    monkeypatch.setattr(bandwidth, "NUM_ROUNDS", 1)
    assert 0 < bandwidth.measure_bandwidth(2) < 1000
