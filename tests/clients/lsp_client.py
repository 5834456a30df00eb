"""Talks to `copilot-proxy lsp` over its pipes, as an editor does."""

import itertools
import json
import subprocess
import tempfile
import threading
from contextlib import contextmanager

from tests.servers import COMMAND, clean_environment

ROOT = "file:///project"


def span(line, start, end, end_line=None):
    return {
        "start": {"line": line, "character": start},
        "end": {"line": line if end_line is None else end_line, "character": end},
    }


class Editor:
    def __init__(self, process, stderr, root):
        self._root = root
        self.from_server = []  # its requests and notifications
        self.capabilities = {}
        self._process, self._stderr = process, stderr
        self._ids = itertools.count(1)
        self._replies = {}

    @property
    def messages(self):
        return [message["params"]["message"] for message in self.sent("window/showMessage")]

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
            self._read()
        return self._replies.pop(id_)

    def sent(self, method):
        return [message for message in self.from_server if message["method"] == method]

    def wait_for(self, method, count=1):
        while len(self.sent(method)) < count:
            self._read()
        return self.sent(method)[count - 1]

    def _read(self):
        headers = b"".join(itertools.takewhile(bytes.strip, self._process.stdout))
        assert headers, f"The language server has ended:\n{self.log}"
        message = json.loads(self._process.stdout.read(int(headers.split()[1])))
        if "method" in message:
            self.from_server.append(message)
        else:
            self._replies[message["id"]] = message

    def uri(self, name):
        return name if ":" in name else f"{self._root}/{name}"

    def document(self, name, text, language="python"):
        return {"uri": self.uri(name), "languageId": language, "version": 0, "text": text}

    def open(self, name, text, language="python"):
        self.notify("textDocument/didOpen", textDocument=self.document(name, text, language))

    def change(self, name, text, **where):
        document = {"uri": self.uri(name), "version": next(self._ids)}
        self.notify(
            "textDocument/didChange", textDocument=document, contentChanges=[{"text": text} | where]
        )

    def ask(self, name, line, character, *, by_hand=False, **context):
        return self.request(
            "textDocument/inlineCompletion",
            textDocument={"uri": self.uri(name)},
            position={"line": line, "character": character},
            context={"triggerKind": 1 if by_hand else 2} | context,
        )

    def run(self, command, *arguments):
        params = {"command": f"copilotProxy.{command}", "arguments": arguments}
        return self.reply_to(self.request("workspace/executeCommand", **params))

    def items(self, name, line, character, **how):
        return self.reply_to(self.ask(name, line, character, **how))["result"]["items"]


@contextmanager
def language_server(url, *flags, root=ROOT, cwd=None, command=COMMAND, initialize=None, **env):
    with (
        tempfile.TemporaryFile() as stderr,
        subprocess.Popen(
            [*command, "lsp", *(["--url", url] if url else []), *flags],
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env=clean_environment(**env),
        ) as process,
    ):
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        try:
            editor = Editor(process, stderr, root)
            params = {"rootUri": root, "capabilities": {}} | (initialize or {})
            started = editor.reply_to(editor.request("initialize", **params))
            editor.capabilities = started["result"]["capabilities"]
            assert "inlineCompletionProvider" in editor.capabilities
            editor.notify("initialized")
            yield editor
            editor.reply_to(editor.request("shutdown"))
            editor.send({"method": "exit"})
            assert process.wait(30) == 0
        finally:
            watchdog.cancel()
            process.kill()


def typed(engine):
    """All of the last prompt, with the part that healing took off."""
    return engine.prompt_seen() + engine.jobs[-1].forced_start.decode()
