"""`copilot-proxy connect vscode --install`."""

import shutil
import subprocess
from pathlib import Path

from copilot_proxy.clients.vscode.vsix import write_vsix
from copilot_proxy.config.folders import state_folder
from copilot_proxy.editor_setups.setups import own_program
from copilot_proxy.errors import SetupError

EDITORS = ("code", "codium", "code-server")
# On a Mac, the command stays inside the application unless the user has linked it.
_MAC_COMMANDS = (
    "Visual Studio Code.app/Contents/Resources/app/bin/code",
    "VSCodium.app/Contents/Resources/app/bin/codium",
)


def install_extension(url: str | None) -> str:
    """Install it, and return the editor's path. With no URL it finds or starts a local server."""
    vsix = state_folder() / "copilot-proxy.vsix"
    try:
        vsix.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_vsix(vsix, command=own_program(), url=url or "")
    except OSError as error:
        raise SetupError(f"Cannot write {vsix}: {error.strerror}.") from None

    by_hand = f'In the editor, run "Extensions: Install from VSIX..." and choose {vsix}.'
    if not (editor := find_editor()):
        raise SetupError(f"None of {', '.join(EDITORS)} is on PATH. {by_hand}")
    try:
        subprocess.run([editor, "--install-extension", vsix, "--force"], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        cause = getattr(error, "strerror", "its own message is above")
        raise SetupError(f"{editor} did not install the extension ({cause}). {by_hand}") from None
    return editor


def find_editor() -> str | None:
    folders = Path("/Applications"), Path.home() / "Applications"
    in_apps = (str(folder / command) for command in _MAC_COMMANDS for folder in folders)
    return next(filter(None, map(shutil.which, [*EDITORS, *in_apps])), None)
