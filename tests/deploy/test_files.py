"""The Compose file, the Dockerfiles, the shell scripts and example.env."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from copilot_proxy.config.envfile import read_env_file
from copilot_proxy.config.sources import CHECKOUT
from copilot_proxy.deploy.compose.images import IMAGES, SHARED_MEMORY_BYTES
from copilot_proxy.settings import PREFIX, Settings, load_settings
from tests.deploy import tools
from tests.servers import running_server

DOCKERFILES = sorted([*CHECKOUT.glob("docker/*.Dockerfile"), CHECKOUT / "converter/Dockerfile"])


def services(**variables):
    options = ("--env-file", "docker/empty.env", "--profile", "*")
    return tools.resolved_services(CHECKOUT, os.environ | variables, *options)


def instructions(dockerfile, name):
    return re.findall(rf"(?m)^{name} (.*)", dockerfile.read_text().replace("\\\n", ""))


def passes(command, text=None):
    result = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout.strip(), result.stderr) == (0, "", "")


def test_shell_scripts_are_clean():
    candidates = [*CHECKOUT.glob("*.sh"), *CHECKOUT.glob("scripts/*"), CHECKOUT / ".ci/run"]
    scripts = [file for file in candidates if file.is_file() and file.suffix in ("", ".sh")]
    passes([tools.shellcheck(), *scripts])
    assert all(os.access(script, os.X_OK) for script in scripts)


@pytest.mark.parametrize("dockerfile", DOCKERFILES, ids=lambda path: path.name)
def test_dockerfiles_are_clean_and_pinned(dockerfile):
    passes([*tools.dockerfile_linter(), dockerfile])
    arguments = [f"export {argument}" for argument in instructions(dockerfile, "ARG")]
    script = "\n".join([*arguments, *instructions(dockerfile, "RUN")])
    passes([tools.shellcheck(), "--shell=sh", "-"], script)

    stages = re.findall(r" AS (\w+)", dockerfile.read_text())
    for base in (line.split()[0] for line in instructions(dockerfile, "FROM")):
        assert base in stages or re.search(r":\d+\.\d+", base)
    allowed = re.findall(r"(?m)^!(.*)", (CHECKOUT / ".dockerignore").read_text())
    for copy in instructions(dockerfile, "COPY"):
        if not copy.startswith(("--from", ". ")):
            source = copy.split()[0]
            assert (CHECKOUT / source).exists()
            assert any(Path(source).is_relative_to(name) for name in allowed)


@pytest.mark.parametrize("image", IMAGES, ids=lambda image: image.name)
def test_every_service_has_its_dockerfile(image):
    for service in services(TRITON_IMAGE=image.name).values():
        if "build" in service:
            assert CHECKOUT / service["build"]["dockerfile"] in DOCKERFILES
        else:
            assert re.search(r":v\d+\.\d+", service["image"])


def test_only_the_api_is_published_and_triton_comes_first_and_comes_back():
    found = services()
    published = {name: s["ports"][0]["host_ip"] for name, s in found.items() if "ports" in s}
    assert published == dict.fromkeys(["copilot_proxy", "embedded", "vllm_proxy"], "127.0.0.1")
    assert services(COPILOT_PROXY_HOST="[::1]")["embedded"]["ports"][0]["host_ip"] == "::1"
    assert found["copilot_proxy"]["depends_on"]["triton"]["condition"] == "service_healthy"
    assert found["triton"]["restart"] == "unless-stopped"
    assert int(found["triton"]["shm_size"]) == SHARED_MEMORY_BYTES


def test_the_proxy_is_not_root():
    for stage in (CHECKOUT / "docker/proxy.Dockerfile").read_text().split("\nFROM "):
        if re.match(r"\w+ AS (proxy|embedded)\n", stage):
            assert re.findall(r"(?m)^USER (.*)", stage)[-1] == "copilot"


def test_the_cpu_containers_command_and_health_check_work_outside_docker(tiny_gguf):
    service = services(EMBEDDED_MODEL=str(tiny_gguf))["embedded"]
    environment = {key: value for key, value in service["environment"].items() if value is not None}
    [command] = set(instructions(CHECKOUT / "docker/proxy.Dockerfile", "CMD"))
    program, subcommand, *flags = json.loads(command.replace("0.0.0.0", "127.0.0.1"))
    assert subcommand == "serve"

    def health(url):
        check = [sys.executable, CHECKOUT / "docker" / Path(service["healthcheck"]["test"][2]).name]
        port = {"COPILOT_PROXY_PORT": url.rpartition(":")[2]}
        return subprocess.run(check, env=port, capture_output=True, check=False).returncode

    command = [Path(sys.executable).with_name(program)]
    with running_server(*flags, env=environment, command=command) as server:
        assert health(server.url) == 0
        assert server.complete(prompt="def")["usage"]["prompt_tokens"] > 0
    assert health(server.url) != 0


def test_example_env_explains_every_key_with_a_value_that_works(tmp_path):
    uncommented = re.sub(r"(?m)^#(?=\w+=)", "", (CHECKOUT / "example.env").read_text())
    (tmp_path / ".env").write_text(uncommented)
    in_compose = re.findall(r"\$\{(\w+)", (CHECKOUT / "docker-compose.yaml").read_text())
    of_server = {PREFIX + name.upper() for name in Settings.model_fields if name != "published_on"}
    assert {*in_compose, *of_server} <= read_env_file(tmp_path / ".env").keys()
    assert load_settings({}, tmp_path / ".env").slots == 4
