"""Brings `.venv` up to date, doing only what is missing."""

import fcntl
import hashlib
import re
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import PathDistribution
from pathlib import Path

from copilot_proxy.config.files import make_private_folder
from copilot_proxy.deploy.engine.accelerator import Backend
from copilot_proxy.deploy.engine.build import PACKAGE
from copilot_proxy.deploy.progress import say
from copilot_proxy.deploy.tools import output_of
from scripts.installer import checks, engine
from scripts.installer.stamp import Stamp
from scripts.installer.virtualenv import VirtualEnv

_PROJECT_RECORD = "copilot_proxy-*.dist-info"


def install(
    venv: VirtualEnv,
    *,
    device: str | None,
    extras: Collection[str] = (),
    also_check: Sequence[checks.Check] = (),
    while_building: Callable[[Backend], None] = lambda _: None,
) -> None:
    """With no `device`, llama.cpp is left out. `while_building` may use the other packages."""
    with _one_at_a_time(venv):
        stamp = Stamp.read(venv.path)
        plan = engine.plan_engine(venv, stamp, device) if device else None
        is_current = _is_current(venv, stamp) and set(extras) <= set(stamp.extras)
        if is_current and (plan is None or (stamp.has_engine and engine.is_in_place(venv, plan))):
            checks.run_checks(also_check)
            return

        checks.run_checks([*_machine_checks(venv, extras, plan), *also_check])
        has_moved = stamp.checkout not in ("", str(venv.checkout))
        site_packages = venv.repair(has_moved=has_moved)
        is_outdated = stamp.pyproject_hash != _pyproject_hash(venv)
        stamp.checkout, stamp.pyproject_hash = str(venv.checkout), ""
        stamp.write(venv.path)

        stamp.extras = sorted({*stamp.extras, *extras})

        def prepare_the_rest() -> None:
            _install_packages(venv, site_packages, stamp.extras, is_outdated=is_outdated)
            if plan and plan.must_build:
                while_building(plan.backend)

        if plan:
            engine.ensure_engine(venv, stamp, plan, meanwhile=prepare_the_rest)
        else:
            prepare_the_rest()
        # An install without llama.cpp has not checked it against the new pin.
        stamp.has_engine = plan is not None
        stamp.pyproject_hash = _pyproject_hash(venv)
        stamp.contents = sorted(_contents(site_packages))
        stamp.write(venv.path)


def _install_packages(
    venv: VirtualEnv, site_packages: Path, extras: Collection[str], *, is_outdated: bool
) -> None:
    # Left alone when it can be, since building even this needs the network.
    if is_outdated or not any(site_packages.glob(_PROJECT_RECORD)):
        venv.pip_install("Installing copilot-proxy", "--no-deps", "--editable", venv.checkout)
    declared = PathDistribution(next(site_packages.glob(_PROJECT_RECORD))).requires or []
    requirements = requirements_of(declared, extras)
    if extras:
        venv.pip_install("Installing its packages", *requirements)
        return
    # Bytecode is much of pip's work, and most of it is for other engines than the one in use.
    venv.pip_install("Installing its packages", "--no-compile", *requirements)
    output_of(venv.python, "-I", "-c", "import copilot_proxy.cli, copilot_proxy.server")


def requirements_of(declared: Sequence[str], extras: Collection[str]) -> list[str]:
    """What to ask pip for: the project's requirements with these extras, less llama.cpp."""

    def as_marker(match: re.Match[str]) -> str:
        return "python_version >= '3'" if match[1] in extras else "python_version < '3'"

    return [
        re.sub(r"""extra\s*==\s*["']([^"']+)["']""", as_marker, requirement)
        for requirement in declared
        if not requirement.startswith(PACKAGE)
    ]


def _machine_checks(
    venv: VirtualEnv, extras: Collection[str], plan: engine.Plan | None
) -> Iterator[checks.Check]:
    is_new = venv.site_packages() is None
    if is_new:
        yield checks.require_venv_module
    if plan and plan.must_build:
        yield checks.require_compiler
        yield lambda: checks.require_space(Path(tempfile.gettempdir()), 1, "set TMPDIR")
    # Every extra brings torch.
    gigabytes = (2 if extras else 1) if is_new else 0.3
    if plan and plan.is_prebuilt and not engine.is_in_place(venv, plan):
        gigabytes += 1
    yield lambda: checks.require_space(venv.checkout, gigabytes, "clone onto another disk")


def _is_current(venv: VirtualEnv, stamp: Stamp) -> bool:
    if (stamp.checkout, stamp.pyproject_hash) != (str(venv.checkout), _pyproject_hash(venv)):
        return False
    site_packages = venv.site_packages()
    if site_packages is None or not venv.command.exists():
        return False
    return set(stamp.contents) <= _contents(site_packages)


def _contents(site_packages: Path) -> set[str]:
    return {entry.name for entry in site_packages.iterdir()} - {"__pycache__"}


def _pyproject_hash(venv: VirtualEnv) -> str:
    return hashlib.sha256((venv.checkout / "pyproject.toml").read_bytes()).hexdigest()


@contextmanager
def _one_at_a_time(venv: VirtualEnv) -> Iterator[None]:
    make_private_folder(venv.logs)
    with (venv.logs / "install.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say("Waiting for another install into .venv ...")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
