"""Every client that honours the proxy variables, against stubs on loopback."""

import hashlib
import os

import pytest

from converter import hub
from converter.errors import DownloadError
from converter.proxies import proxy_for
from copilot_proxy.deploy.doctor.network_checks import check_tls
from copilot_proxy.deploy.engine.download import Pinned, downloaded
from copilot_proxy.errors import SetupError
from copilot_proxy.network.client import Endpoint, ask
from tests.converter.conftest import stub  # noqa: F401
from tests.converter.stub_hub import REPO
from tests.network.socks_stub import socks_proxy

FILE = f"/{REPO}/resolve/main/a.bin"


def download_a_model(_):
    assert hub.download(REPO, "a.bin").read_bytes() == b"abc"


def download_a_pinned_file(url):
    with downloaded(Pinned(url + FILE, hashlib.sha256(b"abc").hexdigest())) as file:
        assert file.read() == b"abc"


def run_the_doctors_check(_):
    assert "is trusted" in check_tls(for_docker=False)


def call_a_server(url):
    assert ask(Endpoint.named(url), FILE, seconds=30).content == b"abc"


every_client = pytest.mark.parametrize(
    "client", [download_a_model, download_a_pinned_file, run_the_doctors_check, call_a_server]
)


@pytest.fixture
def server(request, monkeypatch):
    server = request.getfixturevalue("stub")
    server.files["a.bin"] = b"abc"
    # Our commands would otherwise never use a proxy for the stub.
    monkeypatch.setattr("copilot_proxy.network.client.is_loopback", lambda _: False)
    return server


@every_client
@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
def test_a_socks_proxy_is_used_and_looks_up_the_name(server, monkeypatch, client, scheme):
    url = server.url.replace("127.0.0.1", "localhost")
    monkeypatch.setenv("HF_ENDPOINT", url)
    with socks_proxy(server.url) as (address, hosts):
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://{address}")
        client(url)
    assert set(hosts) == {"localhost"}


@every_client
@pytest.mark.parametrize("exceptions", ["localhost,127.0.0.1,[::1]", "fd00::/8, ::1, 127.0.0.0/8"])
def test_no_proxy_may_hold_ipv6_addresses(server, monkeypatch, client, exceptions):
    with socks_proxy(server.url) as (address, hosts):
        monkeypatch.setenv("ALL_PROXY", f"socks5://{address}")
        monkeypatch.setenv("NO_PROXY", exceptions)
        client(server.url)
    assert hosts == []


@pytest.mark.parametrize("client", [download_a_model, download_a_pinned_file, call_a_server])
@pytest.mark.parametrize(
    "proxy", ["socks4://me:secret@{}", "http://me:secret@{}x", "socks5://me:secret@{}"]
)
def test_an_unusable_proxy_is_one_line_without_its_password(server, monkeypatch, client, proxy):
    with socks_proxy(server.url) as (stopped, _):
        monkeypatch.setenv("ALL_PROXY", proxy.format(stopped))
    with pytest.raises((DownloadError, SetupError)) as failure:
        client(server.url)
    assert "secret" not in str(failure.value)
    assert server.requests == []


@pytest.mark.parametrize(
    ("entry", "url", "is_direct"),
    [
        ("[::1]", "http://[::1]:5000", True),
        ("::1", "http://[::1]:5000", True),
        ("[::1]:5000", "http://[::1]:5000", True),
        ("[::1]:5001", "http://[::1]:5000", False),
        ("fd00::/8", "http://[fd12::3]", True),
        ("10.0.0.0/8", "http://10.1.2.3", True),
        ("10.0.0.0/8", "http://[fd12::3]", False),
        ("*.Corp.test", "http://hub.corp.test", True),
        ("corp.test:81", "http://hub.corp.test:81", True),
        ("http://corp.test", "http://corp.test", True),
        ("corp.test", "http://notcorp.test", False),
        ("a,*", "http://hub.test", True),
    ],
)
def test_what_an_entry_of_no_proxy_covers(monkeypatch, entry, url, is_direct):
    monkeypatch.setattr(os, "environ", {"ALL_PROXY": "proxy.test:3128", "NO_PROXY": entry})
    assert proxy_for(url) == (None if is_direct else "http://proxy.test:3128")
