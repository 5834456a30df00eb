"""`copilot-proxy` in a stand-in checkout. Only `serve` and `pull` are acted out."""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import TCPServer


def main():
    checkout = Path(sys.prefix).parent
    if sys.argv[1] == "pull":
        pull()
        return
    if sys.argv[1] != "serve":
        python = os.environ["REAL_PYTHON"]
        script = (
            f"import sys; sys.path[0] = {str(checkout)!r}; import copilot_proxy.cli as c; c.main()"
        )
        os.execv(python, [python, "-c", script, *sys.argv[1:]])
    started = {"arguments": sys.argv[2:], "directory": str(Path.cwd()), "checkout": str(checkout)}
    print(json.dumps(started), flush=True)
    if "--crash" in sys.argv:
        sys.exit(3)
    if "--stay" in sys.argv:
        TCPServer.allow_reuse_address = True
        address = ("127.0.0.1", int(os.environ["COPILOT_PROXY_PORT"]))
        TCPServer(address, BaseHTTPRequestHandler).serve_forever()


def pull():
    model = os.environ.get("COPILOT_PROXY_MODEL", "the default")
    if model == "no-such-model":
        sys.exit("error: there is no such model")
    Path(os.environ["HOME"], "pulled").write_text(
        f"{model} on {os.environ['COPILOT_PROXY_DEVICE']}"
    )
