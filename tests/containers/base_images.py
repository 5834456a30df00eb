"""Stand-ins for the images that our Dockerfiles start from, since tests can reach no registry."""

import hashlib
import re
import tempfile
from pathlib import Path

from copilot_proxy.config.sources import CHECKOUT
from tests.containers.podman import run
from tests.engines.triton import process

PYTHON = "python3.11"  # Debian 12's

_DEBIAN_PACKAGES = "ca-certificates,netbase,python3-venv"
_PYTHON = """
FROM localhost/debian-stand-in
ENV PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8
RUN python3 -m venv /usr/local && apt-get clean && rm -rf /var/lib/apt/lists/*
"""
# The packages are those of scripts/start-triton, with PyTorch as this machine installs it.
_TRITON = """
FROM {base}
RUN apt-get update && apt-get install --yes --no-install-recommends curl lib{python}
COPY . /usr/local/lib/{python}/site-packages/
RUN server=/usr/local/lib/{python}/site-packages/pytriton/tritonserver \\
    && mkdir -p /opt/tritonserver/bin /opt/tritonserver/backends/python \\
    && ln -s $server/bin/tritonserver /opt/tritonserver/bin/ \\
    && ln -s $server/backends/python/* $server/python_backend_stubs/3.11/* \\
        /opt/tritonserver/backends/python/
"""


def base_of(dockerfile):
    return re.search(r"(?m)^FROM (\S+)", (CHECKOUT / dockerfile).read_text())[1]


def make_python_image(podman):
    """Debian 12, with its own Python behind /usr/local."""
    name = _name("python", _DEBIAN_PACKAGES, _PYTHON)
    if not podman.succeeds("image", "exists", name):
        with tempfile.TemporaryDirectory(dir=podman.folder) as scratch:
            root, archive = Path(scratch, "root"), Path(scratch, "root.tar")
            packages = f"--include={_DEBIAN_PACKAGES}"
            run("debootstrap", "--variant=minbase", packages, "bookworm", root)
            unwanted = (f"--exclude=./{path}/*" for path in ("var/cache/apt", "usr/share/doc"))
            run("tar", "--create", "--file", archive, "--directory", root, *unwanted, ".")
            podman("import", archive, "localhost/debian-stand-in")
            _build(podman, name, _PYTHON, root / "mnt")
    for dockerfile in ("docker/proxy.Dockerfile", "converter/Dockerfile"):
        podman("tag", name, f"docker.io/library/{base_of(dockerfile)}")
    return name


def make_triton_image(podman, base):
    """A real Triton server with its Python backend, for the CPU."""
    recipe = _TRITON.format(base=base, python=PYTHON)
    inputs = "scripts/start-triton", "models/python_backend/requirements.txt"
    name = _name("triton", recipe, *((CHECKOUT / file).read_text() for file in inputs))
    if not podman.succeeds("image", "exists", name):
        process.install()
        _build(podman, name, recipe, CHECKOUT / ".venv-triton/lib" / PYTHON / "site-packages")
    podman("tag", name, base_of("docker/triton-transformers.Dockerfile"))


def _name(kind, *recipe):
    return f"localhost/{kind}-stand-in:{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"


def _build(podman, name, recipe, context):
    file = podman.folder / "Containerfile"
    file.write_text(recipe)
    options = "--network=host", "--format=docker", "--layers=false"
    podman("build", *options, "--file", file, "--tag", name, context)
