"""A keystroke's way stays short enough to read."""

import ast
import sys
import sysconfig
import threading
from pathlib import Path

import copilot_proxy
from copilot_proxy.engines.embedded.engine import EmbeddedEngine
from tests.scripted import serving

PACKAGE = Path(copilot_proxy.__file__).parent
MAX_FILES, MAX_CLASSES = 36, 25


def test_a_warm_streamed_keystroke_runs_few_files(smollm2_gguf):
    files = set()
    text = (Path(sysconfig.get_path("stdlib")) / "bisect.py").read_text()[:1500] + "\nresult = "
    ask = {"suffix": "\n", "stream": True, "stop": "\n", "extra": {"language": "python"}}

    def note(frame, event, _):
        if event == "call" and threading.current_thread().name != "workspaces":
            files.add(frame.f_code.co_filename)

    threading.setprofile(note)  # for the server's thread and the engine's
    try:
        engine = EmbeddedEngine(smollm2_gguf, name="m", context_length=1024, num_slots=1)
        with serving(engine, latency_budget=0) as server:
            for typed in "q", "qz":
                server.post(prompt=text + typed, **ask).raise_for_status()
            files.clear()
            server.post(prompt=text + "qzj", **ask).raise_for_status()
            ours = sorted(file for file in set(files) if file.startswith(str(PACKAGE)))
    finally:
        threading.setprofile(sys.getprofile())
    assert str(PACKAGE / "engines/embedded/llama.py") in ours
    assert len(ours) <= MAX_FILES, ours


def test_the_completion_layer_has_few_classes():
    trees = (ast.parse(file.read_text()) for file in (PACKAGE / "completion").rglob("*.py"))
    classes = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    assert len(classes) <= MAX_CLASSES
