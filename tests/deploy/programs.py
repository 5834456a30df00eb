"""Stand-ins for programs that need hardware or a daemon, in a folder to put first on PATH."""

import json
import shlex

RTX_3090 = "NVIDIA GeForce RTX 3090, 550.54.14, 24576, 24000, 8.6"


class Programs:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("nvidia-smi", "rocminfo", "vulkaninfo", "docker", "docker-compose", "podman"):
            self.add(name, "exit 127")

    def add(self, name, script):
        (self.folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / name).chmod(0o755)

    def prints(self, name, text):
        self.add(name, f"printf '%s\\n' {shlex.quote(text)}")

    def gpus(self, *cards):
        """Each info is "name, driver, total MiB, free MiB, compute capability"."""
        rows = [f"{index}, GPU-{index}a2b, {info}" for index, info in enumerate(cards)]
        self.prints("nvidia-smi", "\n".join(rows))

    def docker(self, real_compose=None, *, spelling="docker compose", version="2.29.1", **answers):
        """Docker with no engine. On `up` or `down`, the real Compose only resolves the file."""
        answers = {"engine": "28.2.2", "runtimes": '{"nvidia":{}}', "container": ""} | answers
        folder = shlex.quote(str(self.folder))
        compose = f"""
            case " $* " in
            " version "*) echo {version} ;;
            *" ps -q "*) echo {answers["container"]} ;;
            *) echo "$*" >> {folder}/calls
               {shlex.quote(str(real_compose))} "$1" "$2" "$3" "$4" config --format json \\
                   > {folder}/project.json && exit {answers.get("status", 0)} ;;
            esac"""
        self.add("docker-compose", compose if spelling == "docker-compose" else "exit 127")
        self.add(
            "docker",
            f"""case $1 in
            compose) shift; {compose if spelling == "docker compose" else "exit 1"} ;;
            version) test -n '{answers["engine"]}' && echo {answers["engine"]} ;;
            info) echo 'Ubuntu 24.04 {answers["runtimes"]}' ;;
            inspect) echo {answers.get("shared_memory", 2**31)} ;;
            esac""",
        )

    @property
    def compose_calls(self):
        """What Compose was told to do, less the --env-file option."""
        calls = self.folder / "calls"
        lines = calls.read_text().splitlines() if calls.exists() else []
        return [line.partition("empty.env ")[2] for line in lines]

    @property
    def services(self):
        """The services of the last call, as the real Compose understood them."""
        return json.loads((self.folder / "project.json").read_text())["services"]
