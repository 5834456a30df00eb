"""What the last install left in `.venv`, so that the next launch can skip pip."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from copilot_proxy.config.files import replace_file

FILE_NAME = "copilot-proxy.json"
VERSION = 1


@dataclass(kw_only=True)
class Stamp:
    checkout: str = ""
    # Empty until an install has finished.
    pyproject_hash: str = ""
    extras: list[str] = field(default_factory=list)
    contents: list[str] = field(default_factory=list)
    has_engine: bool = False
    failed_backend: str = ""
    users_flags: str = ""
    cpu_features: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, venv: Path) -> "Stamp":
        """A missing, damaged or newer stamp reads as blank, which only costs a fresh check."""
        try:
            fields = json.loads((venv / FILE_NAME).read_bytes())
            return cls(**fields["stamp"]) if fields["version"] == VERSION else cls()
        except (OSError, ValueError, TypeError, KeyError):
            return cls()

    def write(self, venv: Path) -> None:
        content = json.dumps({"version": VERSION, "stamp": asdict(self)})
        replace_file(venv / FILE_NAME, content.encode(), mode=0o644)
