"""Makes this process a background server."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime

from converter.errors import ConversionError
from copilot_proxy.config.consent import with_consent_advice
from copilot_proxy.config.files import make_private_folder
from copilot_proxy.config.folders import config_folder
from copilot_proxy.errors import ProxyError
from copilot_proxy.service import logs
from copilot_proxy.service.control import start_lock
from copilot_proxy.service.launch import Launch
from copilot_proxy.service.managers import limit_restarts
from copilot_proxy.service.running import (
    Registration,
    ServerRecord,
    background_servers,
    registered,
)


@contextmanager
def in_background(launch: Launch) -> Iterator[Registration | None]:
    """Yield None if there is one on that port already."""
    os.environ.update(launch.variables)
    logs.redirect_output()
    limit_restarts()
    os.chdir(make_private_folder(config_folder()))
    with ExitStack() as stack:
        record = ServerRecord(is_background=True, launch=launch, port=launch.settings().port)
        with start_lock():
            is_first = all(other.port != record.port for other in background_servers())
            registration = stack.enter_context(registered(record)) if is_first else None
        if is_first:
            # A service manager must not take `stop` during a download for a crash.
            signal.signal(signal.SIGTERM, _leave)
            print(f"Starting at {datetime.now():%Y-%m-%d %H:%M:%S}, as process {os.getpid()}")
        # Said while the record stands: whoever waits for the server stops reading when it goes.
        try:
            yield registration
        except (ProxyError, ConversionError) as error:
            print(with_consent_advice(f"error: {error}"))
            sys.exit(1)


def _leave(*_: object) -> None:
    print("It was told to stop.")
    sys.exit(0)
