"""Talks to `copilot-proxy lsp` over its pipes, as an editor does."""

import itertools
import json
import subprocess
import tempfile
import threading
from contextlib import contextmanager

from tests.servers import COMMAND, clean_environment

ROOT = "file:///project"


class Editor:
    def __init__(self, process, stderr):
        self.messages = []  # shown to the user
        self._process, self._stderr = process, stderr
        self._ids = itertools.count(1)
        self._replies = {}

    @property
    def log(self):
        self._stderr.seek(0)
        return self._stderr.read().decode()

    def notify(self, method, **params):
        self.send({"method": method, "params": params})

    def request(self, method, **params):
        id_ = next(self._ids)
        self.send({"id": id_, "method": method, "params": params or None})
        return id_

    def send(self, message):
        body = json.dumps({"jsonrpc": "2.0"} | message).encode()
        self._process.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self._process.stdin.flush()

    def reply_to(self, id_):
        while id_ not in self._replies:
            headers = b"".join(itertools.takewhile(bytes.strip, self._process.stdout))
            assert headers, f"The language server has ended:\n{self.log}"
            message = json.loads(self._process.stdout.read(int(headers.split()[1])))
            if message.get("method") == "window/showMessage":
                self.messages.append(message["params"]["message"])
            self._replies[message.get("id")] = message
        return self._replies.pop(id_)

    def open(self, name, text):
        document = {"uri": f"{ROOT}/{name}", "languageId": "python", "version": 0, "text": text}
        self.notify("textDocument/didOpen", textDocument=document)

    def change(self, name, text):
        document = {"uri": f"{ROOT}/{name}", "version": next(self._ids)}
        self.notify(
            "textDocument/didChange", textDocument=document, contentChanges=[{"text": text}]
        )

    def ask(self, name, line, character, *, by_hand=False):
        return self.request(
            "textDocument/inlineCompletion",
            textDocument={"uri": f"{ROOT}/{name}"},
            position={"line": line, "character": character},
            context={"triggerKind": 1 if by_hand else 2},
        )

    def items(self, name, line, character, **how):
        return self.reply_to(self.ask(name, line, character, **how))["result"]["items"]


@contextmanager
def language_server(url, *flags, **env):
    with (
        tempfile.TemporaryFile() as stderr,
        subprocess.Popen(
            [*COMMAND, "lsp", "--url", url, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env=clean_environment(**env),
        ) as process,
    ):
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        try:
            editor = Editor(process, stderr)
            started = editor.reply_to(editor.request("initialize", rootUri=ROOT, capabilities={}))
            assert "inlineCompletionProvider" in started["result"]["capabilities"]
            yield editor
            editor.reply_to(editor.request("shutdown"))
            editor.send({"method": "exit"})
            assert process.wait(30) == 0
        finally:
            watchdog.cancel()
            process.kill()
