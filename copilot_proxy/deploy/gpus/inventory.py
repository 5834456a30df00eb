"""The NVIDIA GPUs of this machine, as nvidia-smi reports them."""

import csv
import re
import shutil
from dataclasses import dataclass

from copilot_proxy.deploy.tools import output_of

_FIELDS = "index,uuid,name,driver_version,memory.total,memory.free"
_MIB = 2**20


@dataclass(frozen=True, slots=True, kw_only=True)
class Gpu:
    index: str
    uuid: str
    name: str
    driver: tuple[int, ...]
    # nvidia-smi answers "[N/A]" for what a card or its driver does not report.
    total_bytes: int | None
    free_bytes: int | None
    capability: tuple[int, ...] | None


def find_gpus() -> list[Gpu]:
    # WSL2 keeps the program in a folder that sudo and ssh leave out of PATH.
    program = shutil.which("nvidia-smi") or "/usr/lib/wsl/lib/nvidia-smi"

    def query(fields: str) -> str | None:
        return output_of(program, f"--query-gpu={fields}", "--format=csv,noheader,nounits")

    # Drivers before 510 do not know compute_cap, and refuse the whole query.
    table = query(_FIELDS + ",compute_cap") or query(_FIELDS) or ""
    rows = csv.reader(table.splitlines(), skipinitialspace=True)
    return [_gpu(*row) for row in rows if len(row) in (6, 7) and row[0].isdigit()]


def version_of(text: str) -> tuple[int, ...]:
    """The first dotted number in the text, or () if it has none."""
    match = re.search(r"\d+(\.\d+)+", text)
    return tuple(map(int, match[0].split("."))) if match else ()


def _gpu(
    index: str, uuid: str, name: str, driver: str, total: str, free: str, capability: str = ""
) -> Gpu:
    return Gpu(
        index=index,
        uuid=uuid,
        name=name,
        driver=version_of(driver),
        total_bytes=int(total) * _MIB if total.isdigit() else None,
        free_bytes=int(free) * _MIB if free.isdigit() else None,
        capability=version_of(capability) or None,
    )
