"""llama-cpp-python's source, unpacked so that every path fits Windows' 260 characters.

pip puts it in a folder whose own path takes over 100, and llama.cpp's web app adds 190.
"""

import shutil
import tarfile
from pathlib import Path, PurePosixPath

from copilot_proxy.deploy.engine.download import Pinned, downloaded

ARCHIVE = Pinned(
    "https://files.pythonhosted.org/packages/6c/50/"
    "e3eba8a25c3927659da15d80bdc3f5ce8692f4f7cda16eeabde5185e1164/llama_cpp_python-0.3.38.tar.gz",
    "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f",
)
_WEB_APP = "vendor/llama.cpp/ui"


def unpack_source(folder: Path, archive: Pinned = ARCHIVE) -> Path:
    with downloaded(archive) as file, tarfile.open(fileobj=file) as members:
        for member in members:
            name = PurePosixPath(*PurePosixPath(member.name).parts[1:])
            if not name.is_relative_to(_WEB_APP) and (content := members.extractfile(member)):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with (folder / name).open("wb") as copy:
                    shutil.copyfileobj(content, copy)
    return folder
