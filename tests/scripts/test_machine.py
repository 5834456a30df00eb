"""What the installer makes of the machine and of a build's output."""

import pytest

from copilot_proxy.deploy.engine import accelerator
from copilot_proxy.deploy.progress import run_step, status_of
from copilot_proxy.errors import SetupError
from scripts.installer.checks import require_compiler, require_space
from tests.deploy.programs import RTX_3090, Programs

VULKAN = "\tdeviceType         = PHYSICAL_DEVICE_TYPE_{}\n\tdeviceName         = {}\n"


@pytest.fixture
def programs(tmp_path, monkeypatch):
    programs = Programs(tmp_path)
    for variable in ("PATH", "CUDA_HOME", "ROCM_PATH", "VULKAN_SDK"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.delenv("CUDACXX", raising=False)
    monkeypatch.delenv("HIPCXX", raising=False)
    monkeypatch.setattr(accelerator.platform, "system", lambda: "Linux")
    return programs


def test_a_gpu_without_its_toolkit_is_named_and_the_next_best_backend_is_used(programs):
    programs.gpus(RTX_3090)
    backend, [fix] = accelerator.find_gpu_backend()
    assert backend is None
    assert "RTX 3090, install the CUDA toolkit" in fix

    programs.prints("vulkaninfo", VULKAN.format("DISCRETE_GPU", "RTX 3090"))
    programs.add("glslc", "")
    assert accelerator.find_gpu_backend()[0].cmake_flag == "-DGGML_VULKAN=ON"


def test_toolkits_and_software_devices_are_not_gpus(programs):
    for name in ("nvcc", "hipconfig", "glslc"):
        programs.add(name, "")
    programs.prints("rocminfo", "  Name:    AMD Ryzen 9 7950X")
    programs.prints("vulkaninfo", VULKAN.format("CPU", "llvmpipe"))
    assert accelerator.find_gpu_backend() == (None, [])


def test_rocm_is_built_with_its_own_compiler(programs):
    programs.prints("rocminfo", "  Name:    AMD Ryzen\n  Name:    gfx1100")
    programs.prints("hipconfig", "/opt/rocm/llvm/bin")
    backend, _ = accelerator.find_gpu_backend()
    assert (backend.name, backend.environment) == ("ROCm", {"HIPCXX": "/opt/rocm/llvm/bin/clang"})


def test_apple_silicon_gets_metal(programs, monkeypatch):
    monkeypatch.setattr(accelerator.platform, "system", lambda: "Darwin")
    monkeypatch.setattr(accelerator.platform, "machine", lambda: "arm64")
    assert accelerator.find_gpu_backend()[0].name == "Metal"


def test_a_compiler_must_really_compile(programs, monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    programs.add("c++", "exit 1")
    programs.add("xcode-select", "")
    with pytest.raises(SetupError, match="xcode-select --install"):
        require_compiler()


def test_too_little_disk_is_refused(tmp_path):
    require_space(tmp_path, 0, "")
    with pytest.raises(SetupError, match="Free some space, or move"):
        require_space(tmp_path, 1e12, "move")


@pytest.mark.parametrize(
    ("output", "status"),
    [
        ("  [1/151] /usr/bin/g++ -c a.cpp\n  [76/151] /usr/bin/g++ -c b.cpp\n", "compiled 50%"),
        ("  [  7%] Building CXX object ggml.cpp.o\n", "compiled 7%"),
        ("Collecting numpy>=2\n", "collecting numpy"),
        ("    12 | sum += x[1/2];\n", None),
    ],
)
def test_progress_is_read_from_ninja_make_and_pip(output, status):
    assert status_of(output) == status


def test_a_long_step_says_how_far_it_has_come(tmp_path, capsys):
    run_step("Building", ["sh", "-c", "echo '[38/152] g++'; sleep 0.4"], tmp_path / "log")
    assert "compiled 25%" in capsys.readouterr().err
