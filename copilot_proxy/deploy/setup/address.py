"""Where the API listens and who may use it. Setup never opens a port without saying so."""

from collections.abc import Mapping

from copilot_proxy.config.envfile import PREFIX
from copilot_proxy.deploy.compose.access import allows_anonymous
from copilot_proxy.deploy.config import Config
from copilot_proxy.deploy.setup.questions import Questions
from copilot_proxy.network.addresses import is_beyond_loopback
from copilot_proxy.network.ports import own_address

HOST, PORT = PREFIX + "HOST", PREFIX + "PORT"
_MAKE_A_KEY = "`.venv/bin/copilot-proxy keys add NAME`"


def describe_address(old: Config) -> str:
    reach = "your network" if is_beyond_loopback(old.host) else "this machine only"
    return f"The present settings listen on {old.host}, port {old.port}: {reach}."


def ask_address(
    old: Config, stack: str, host: str | None, port: int | None, ask: Questions
) -> dict[str, str]:
    suggested = old.host if stack == "gpu" else old.get(HOST) or "127.0.0.1"
    host = host or ask.text("Address to listen on (0.0.0.0 is the network)", suggested)
    own_address(host)
    return {HOST: host, PORT: str(port or ask.number("Port", old.port_to_offer(host), 65535))}


def advice_on_address(values: Mapping[str, str]) -> str:
    where = f"It will listen on {values[HOST]}, port {values[PORT]}"
    if not is_beyond_loopback(values[HOST]):
        return f"{where}, for this machine only."
    if not allows_anonymous(values):
        return f"{where}, where it needs keys. {_MAKE_A_KEY} makes one."
    return (
        f"Warning: {where}, and until it has keys anyone who can reach this machine can use it. "
        f"Make one with {_MAKE_A_KEY}, or run ./setup.sh --host 127.0.0.1"
    )
