"""Each editor's settings for one server, as `connect`, the banner and the playground show them."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import replace
from string import Template
from urllib.parse import quote, urlsplit

from copilot_proxy.editor_setups.templates import TEMPLATES, Setup
from copilot_proxy.optimizations import DEFAULT_MIN_CONFIDENCE

__all__ = ["ANY_MODEL", "KEY_PLACEHOLDER", "Setup", "setups"]

ANY_MODEL = "codegen"  # every name means the loaded model, and FauxPilot's users know this one
KEY_PLACEHOLDER = "YOUR_KEY"


def setups(
    url: str,
    *,
    model: str = ANY_MODEL,
    key: str | None = None,
    command: Sequence[str] = ("copilot-proxy",),
) -> dict[str, Setup]:
    """By the name that `connect` takes. `url` has no /v1; `command` is how an editor runs us."""
    parts = urlsplit(url)
    texts = {
        "url": url,
        # For clients that have no setting for a key.
        "url_with_key": f"{url}/key/{quote(key, safe='')}" if key else url,
        "scheme": parts.scheme,
        "host": parts.netloc.removesuffix(f":{parts.port}"),
        "port": str(parts.port or (443 if parts.scheme == "https" else 80)),
        "path": parts.path,
        "model": model,
        "min_confidence": str(DEFAULT_MIN_CONFIDENCE),
        "key": key or "",
        "any_key": key or "any",
    }
    header = ["-H", f"Authorization: Bearer {key}"] if key else []
    values = {name: _quoted(text)[1:-1] for name, text in texts.items()} | {
        "command": ", ".join(map(_quoted, command)),
        "curl_target": shlex.join([f"{url}/v1/completions", *header]),
    }

    def fill(template: str) -> str:
        lines = (line for line in template.strip().split("\n") if key or "$key" not in line)
        return Template("\n".join(lines)).substitute(values)

    return {name: replace(row, text=fill(row.text)) for name, row in TEMPLATES.items()}


def _quoted(text: str) -> str:
    """As a string of JSON, YAML, TOML, Lua, Vim script or Python, which agree on printable text."""
    return json.dumps("".join(filter(str.isprintable, text)), ensure_ascii=False)
