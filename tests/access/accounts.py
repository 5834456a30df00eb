"""Runs Python under a second account of this machine."""

import os
import subprocess
import sys

import pytest

NOBODY = 65534
# The interpreter may lie where that account cannot read, so it loads its modules first.
_BECOME_NOBODY = f"""
import encodings.idna, http.client, json, os, socket, sys
os.setgroups([]); os.setgid({NOBODY}); os.setuid({NOBODY})
"""
_REQUEST = """
port, path, body, headers = json.load(sys.stdin)
connection = http.client.HTTPConnection("127.0.0.1", port)
connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
reply = connection.getresponse()
print(reply.status, reply.read().decode())
"""


def as_other_account(code, *arguments):
    """Start the code, with pipes for its input and output."""
    sudo = [] if os.geteuid() == 0 else ["sudo", "-n"]
    if sudo and subprocess.run("sudo -n true", shell=True, capture_output=True).returncode:
        is_ci = os.environ.get("CI", "").lower() == "true"
        (pytest.fail if is_ci else pytest.skip)("A second account needs root, or sudo.")
    command = [*sudo, sys.executable, "-c", _BECOME_NOBODY + code, *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def request_as_other_account(request):
    """`request` is the JSON of a port, a path, a body and headers. Returns the status and text."""
    with as_other_account(_REQUEST) as process:
        status, _, text = process.communicate(request, timeout=120)[0].partition(" ")
    return int(status), text
