"""Makes this process the user's one background server."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime

from filelock import FileLock

from converter.errors import ConversionError
from copilot_proxy.config.folders import config_folder, state_folder
from copilot_proxy.errors import ProxyError
from copilot_proxy.service import logs
from copilot_proxy.service.launch import Launch
from copilot_proxy.service.running import Registration, background_server, registered


@contextmanager
def in_background(launch: Launch) -> Iterator[Registration | None]:
    """None if there is one already."""
    os.environ.update(launch.variables)
    logs.redirect_output()
    config_folder().mkdir(parents=True, exist_ok=True)
    os.chdir(config_folder())
    with ExitStack() as stack:
        with FileLock(state_folder() / "start.lock"):
            is_first = background_server() is None
            registration = stack.enter_context(registered(is_background=True)) if is_first else None
        if is_first:
            # A service manager must not take `stop` during a download for a crash.
            signal.signal(signal.SIGTERM, _leave)
            print(f"Starting at {datetime.now():%Y-%m-%d %H:%M:%S}, as process {os.getpid()}")
        # Said while the record stands: whoever waits for the server stops reading when it goes.
        try:
            yield registration
        except (ProxyError, ConversionError) as error:
            print(f"error: {error}")
            sys.exit(1)


def _leave(*_: object) -> None:
    print("It was told to stop.")
    sys.exit(0)
