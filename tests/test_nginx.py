"""docs/nginx.conf behind a real nginx. Only its addresses and paths are changed."""

import shutil
import socket
import ssl
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from copilot_proxy.access.keys import add_key
from tests.scripted import HANG, ScriptedEngine, serving
from tests.servers import bearer, eventually
from tests.tools import from_conda_forge

SITE = Path(__file__).parents[1] / "docs/nginx.conf"
MAIN = """
user root root;  # ignored unless root runs it, whose default may name a group that is not there
daemon off; master_process off; pid {0}/pid; error_log {0}/main.log;
events {{}}
http {{
    client_body_temp_path {0}/t; proxy_temp_path {0}/t; fastcgi_temp_path {0}/t;
    uwsgi_temp_path {0}/t; scgi_temp_path {0}/t; access_log {0}/other.log;
    include {0}/site.conf;
}}
"""


def program(name):
    return shutil.which(name) or from_conda_forge(name, name)


def make_certificate(folder):
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    command = [program("openssl"), *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return ssl.create_default_context(cafile=folder / "cert.pem")


@pytest.fixture
def site(tmp_path):
    key = add_key(tmp_path / "keys.json", "alice")
    engines = [ScriptedEngine("first", HANG) for _ in range(2)]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with ExitStack() as stack:
        lives = [stack.enter_context(ExitStack()) for _ in engines]
        changes = {"listen 443": f"listen {address}"}
        changes |= dict.fromkeys(["/etc/ssl/copilot", "/var/log/nginx"], str(tmp_path))
        for number, (life, engine) in enumerate(zip(lives, engines, strict=True)):
            url = life.enter_context(serving(engine, keys_file=tmp_path / "keys.json")).url
            changes[f"127.0.0.1:500{number};"] = url.removeprefix("http://") + ";"
        text = SITE.read_text()
        for old, new in changes.items():
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "site.conf").write_text(text)
        (tmp_path / "nginx.conf").write_text(MAIN.format(tmp_path))
        trust = make_certificate(tmp_path)

        command = [program("nginx"), "-e", tmp_path / "main.log", "-c", tmp_path / "nginx.conf"]
        nginx = stack.enter_context(subprocess.Popen(command))
        stack.callback(nginx.terminate)
        options = {"verify": trust, "trust_env": False, "timeout": 60}
        http = stack.enter_context(httpx.Client(base_url=f"https://{address}", **options))

        def is_up():
            assert nginx.poll() is None
            with suppress(httpx.TransportError):
                return http.get("/health").is_success

        eventually(is_up)
        yield SimpleNamespace(http=http, key=key, engines=engines, lives=lives, folder=tmp_path)


def test_tokens_stream_and_a_hang_up_cancels_the_job(site):
    token = site.http.get(f"/key/{site.key}/copilot_internal/v2/token").json()
    url = f"{token['endpoints']['proxy']}/v1/engines/codegen/completions"
    assert url.startswith(f"{site.http.base_url}/key/")
    with site.http.stream("POST", url, json={"prompt": "x", "stream": True, "raw": True}) as reply:
        lines = reply.iter_lines()
        assert '"text":"first"' in next(lines)
        [engine] = [engine for engine in site.engines if engine.jobs]
        assert not engine.closed.is_set()
    assert engine.closed.wait(30)

    engine.closed.clear()
    with pytest.raises(httpx.ReadTimeout):
        site.http.post(url, json={"prompt": "x"}, timeout=httpx.Timeout(60, read=1))
    assert engine.closed.wait(30)


def test_a_key_keeps_to_one_proxy_until_it_is_gone_and_is_never_logged(site):
    def complete(base="", headers=None):
        body = {"prompt": "x" * 100_000, "max_tokens": 1}
        return site.http.post(f"{base}/v1/completions", json=body, headers=headers)

    assert complete().status_code == 401
    for way in [f"/key/{site.key}"], ["", bearer(site.key)], ["", {"api-key": site.key}]:
        assert complete(*way).is_success
    counts = [len(engine.jobs) for engine in site.engines]
    assert sorted(counts) == [0, 3]

    site.lives[counts.index(3)].close()
    reply = complete(f"/key/{site.key}")
    assert reply.is_success

    def logs():
        return "".join(log.read_text() for log in site.folder.glob("*.log"))

    eventually(lambda: reply.headers["X-Request-Id"] in logs())
    assert site.key not in logs()
