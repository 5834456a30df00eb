"""`copilot-proxy` in a stand-in checkout. `pull` is acted out, and so is a launch by default."""

import json
import os
import sys
from pathlib import Path


def main():
    checkout = Path(sys.prefix).parent
    if sys.argv[1] == "pull":
        pull()
        return
    if not sys.argv[1].startswith("launch") or "REAL_SERVER" in os.environ:
        python = os.environ["REAL_PYTHON"]
        script = (
            f"import sys; sys.path[0] = {str(checkout)!r}; import copilot_proxy.cli as c; c.main()"
        )
        os.execv(python, [python, "-c", script, *sys.argv[1:]])
    started = {"arguments": sys.argv[2:], "directory": str(Path.cwd()), "checkout": str(checkout)}
    print(json.dumps(started), flush=True)


def pull():
    model = os.environ.get("COPILOT_PROXY_MODEL", "the default")
    if model == "no-such-model":
        sys.exit("error: there is no such model")
    Path(os.environ["HOME"], "pulled").write_text(
        f"{model} on {os.environ['COPILOT_PROXY_DEVICE']}"
    )
