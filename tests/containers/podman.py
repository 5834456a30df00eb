"""A podman with its own settings, storage and network, which changes none of the machine's."""

import ctypes
import json
import os
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Event, Thread

COMMAND_SECONDS = 1800
_CLONE_NEWNET = 0x40000000
_SETTINGS = """
[engine]
runtime = "runc"  # crun refuses a machine that has cgroups 1 and 2 together
cgroup_manager = "cgroupfs"  # there may be no systemd
events_logger = "file"
pull_policy = "never"
tmp_dir = {state}

[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]  # podman's own may be over the limit
log_driver = "k8s-file"

[network]
network_backend = "netavark"  # with it, services find each other by name
network_config_dir = {networks}
"""
_STORAGE = """
[storage]
driver = "overlay"
graphroot = {images}
runroot = {run}
"""


def run(*command, **options):
    """Return what the command printed, or fail with the end of it."""
    done = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=COMMAND_SECONDS,
        **options,
    )
    assert done.returncode == 0, f"{command} failed:\n{done.stdout[-8000:]}"
    return done.stdout


class Podman:
    def __init__(self, folder):
        self.folder = folder
        places = {n: json.dumps(str(folder / n)) for n in ("state", "networks", "images", "run")}
        (folder / "containers.conf").write_text(_SETTINGS.format(**places))
        (folder / "storage.conf").write_text(_STORAGE.format(**places))
        self.variables = {
            "CONTAINERS_CONF": str(folder / "containers.conf"),
            "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
        }

    def __call__(self, *arguments):
        # Its warnings, such as that there is no systemd, would be read as its answer.
        return run("podman", "--log-level=fatal", *arguments, env=os.environ | self.variables)

    def succeeds(self, *arguments):
        command, environment = ["podman", *arguments], os.environ | self.variables
        return subprocess.run(command, env=environment, capture_output=True).returncode == 0

    def clear(self):
        self("rm", "--all", "--force", "--time=0")
        self("network", "prune", "--force")
        self("volume", "prune", "--force")

    @contextmanager
    def serving(self, socket):
        """Serve Docker's API, in the caller's network, and yield its address."""
        socket.unlink(missing_ok=True)
        address = f"unix://{socket}"
        command = ["podman", "system", "service", "--time=0", address]
        with (
            (self.folder / "service.log").open("wb") as log,
            subprocess.Popen(
                command, env=os.environ | self.variables, stdout=log, stderr=log
            ) as service,
        ):
            try:
                while not socket.exists():
                    assert service.poll() is None, Path(log.name).read_text()
                    time.sleep(0.05)
                yield address
            finally:
                service.terminate()

    @contextmanager
    def checking_health(self):
        """Run the containers' health checks. podman leaves that to systemd, which may be absent."""
        stop = Event()

        def check():
            listing = ["podman", "ps", "--quiet", "--filter=health=starting"]
            while not stop.wait(2):
                found = subprocess.run(
                    listing, env=os.environ | self.variables, capture_output=True
                )
                for container in found.stdout.split():
                    self.succeeds("healthcheck", "run", container)

        thread = Thread(target=check)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


@contextmanager
def own_network():
    """Move this thread, and all that it starts, into a network that has only a loopback."""
    libc = ctypes.CDLL(None, use_errno=True)

    def call(function, *arguments):
        if function(*arguments):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    with ExitStack() as stack:
        home = stack.enter_context(Path("/proc/thread-self/ns/net").open("rb"))
        call(libc.unshare, _CLONE_NEWNET)
        stack.callback(call, libc.setns, home.fileno(), _CLONE_NEWNET)
        run("ip", "link", "set", "lo", "up")
        yield
