import hashlib
import os
import random
import shutil
import ssl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import huggingface_hub
import pytest
from huggingface_hub.errors import HfHubHTTPError

from converter import hub
from converter.convert import convert_to_gguf
from converter.errors import DownloadError
from tests.converter.checkpoints import edit_config
from tests.converter.stub_hub import DROP, REPO, serving_hub

BIG = random.Random(0).randbytes(6_000_000)
FILES = {"big.bin": BIG, "config.json": b"{}", "docs/read me é.md": b"hello"}


@pytest.fixture(autouse=True)
def _files(stub):
    stub.files = dict(FILES)


def publish(stub, folder):
    stub.files = {path.name: path.read_bytes() for path in folder.iterdir()}


def test_every_page_of_the_listing_is_read():
    files = hub.list_files(REPO)
    assert [(file.name, file.size) for file in files] == [(n, len(c)) for n, c in FILES.items()]
    assert files[0].checksum == hashlib.sha256(BIG).hexdigest()


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_downloaded_once_into_hf_home(stub, tmp_path, name):
    assert hub.find_downloaded(REPO, name) is None
    path = hub.download(REPO, name)
    assert path.read_bytes() == FILES[name]
    assert path.is_relative_to(tmp_path / "hf home")
    stub.requests.clear()
    assert hub.download(REPO, name) == hub.find_downloaded(REPO, name) == path
    assert stub.requests == []


def test_progress_goes_to_stderr(capsys):
    hub.download(REPO, "big.bin")
    printed = capsys.readouterr()
    assert printed.out == ""
    assert printed.err.endswith("Downloading big.bin: 100% of 6.0 MB\n")


def test_a_dropped_connection_is_resumed(stub):
    stub.cuts = [1000, 2000]
    assert hub.download(REPO, "big.bin").read_bytes() == BIG
    assert [range_ for _, range_ in stub.downloads] == [None, "bytes=1000-", "bytes=3000-"]


def test_a_server_that_ignores_ranges_still_gives_the_right_file(stub):
    stub.cuts, stub.honours_ranges = [1000], False
    assert hub.download(REPO, "big.bin").read_bytes() == BIG


def test_a_download_that_gets_no_further_fails_but_keeps_its_bytes(stub):
    stub.cuts = [1000, *[0] * 7]
    with pytest.raises(DownloadError, match=r"cannot download acme/model/big\.bin"):
        hub.download(REPO, "big.bin")
    assert stub.waits == [1, 2, 4, 8, 16, 30]
    assert hub.find_downloaded(REPO, "big.bin") is None
    assert hub.download(REPO, "big.bin").read_bytes() == BIG
    assert stub.downloads[-1] == ("big.bin", "bytes=1000-")


@pytest.mark.parametrize(
    ("fault", "seconds"),
    [
        (DROP, 1),
        ((503, {}), 1),
        ((502, {"Retry-After": "soon"}), 1),
        ((429, {"Retry-After": 300}), 300),
        ((429, {"RateLimit": '"api";r=0;t=55'}), 55),
    ],
)
def test_a_passing_fault_is_waited_out_in_the_listing_and_in_the_file(stub, fault, seconds):
    listing, first_part = [fault, None, None], [None]
    stub.faults, stub.cuts = [*listing, *first_part, fault], [1000]
    assert hub.download(REPO, "big.bin").read_bytes() == BIG
    assert [range_ for _, range_ in stub.downloads] == [None, "bytes=1000-", "bytes=1000-"]
    assert stub.waits == [seconds, seconds]


def test_retry_after_may_be_a_date_and_too_long_a_wait_is_not_begun(stub):
    dates = (formatdate(time.time() + seconds, usegmt=True) for seconds in (200, 3600))
    stub.faults = [(429, {"Retry-After": date}) for date in dates]
    with pytest.raises(DownloadError, match="HTTP 429 for acme/model: try again later"):
        hub.list_files(REPO)
    assert stub.waits == [pytest.approx(200, abs=60)]


def test_a_killed_download_is_resumed(stub):
    stub.cuts, stub.stalls = [3_000_000], True
    folder = hub.local_path(REPO, "big.bin").parent
    code = f"from converter import hub; hub.download({REPO!r}, 'big.bin')"
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        while not any(path.stat().st_size > 2_000_000 for path in folder.glob("*.partial")):
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    [kept] = [path.stat().st_size for path in folder.glob("*.partial")]
    assert hub.find_downloaded(REPO, "big.bin") is None
    assert hub.download(REPO, "big.bin").read_bytes() == BIG
    assert stub.downloads[-1] == ("big.bin", f"bytes={kept}-")


def test_two_downloads_at_once_share_one_transfer(stub):
    with ThreadPoolExecutor() as pool:
        paths = list(pool.map(hub.download, [REPO] * 2, ["big.bin"] * 2))
    assert [path.read_bytes() for path in paths] == [BIG, BIG]
    assert len(stub.downloads) == 1


@pytest.mark.parametrize("name", ["big.bin", "config.json"])
def test_a_corrupt_download_is_named_and_removed(stub, name):
    stub.corrupts = True
    with pytest.raises(DownloadError, match=f"{name} did not match the hub's checksum"):
        hub.download(REPO, name)
    assert hub.find_downloaded(REPO, name) is None
    stub.corrupts = False
    assert hub.download(REPO, name).read_bytes() == FILES[name]
    assert stub.downloads[-1] == (name, None)


def test_a_touched_file_is_kept_and_a_changed_one_is_fetched_again():
    path = hub.download(REPO, "big.bin")
    os.utime(path, (1, 1))
    assert hub.find_downloaded(REPO, "big.bin") == path
    path.write_bytes(BIG[::-1])
    assert hub.find_downloaded(REPO, "big.bin") is None
    assert hub.download(REPO, "big.bin").read_bytes() == BIG


@pytest.mark.parametrize(("cached", "transfers"), [(BIG, 0), (BIG[::-1], 1)], ids=["good", "bad"])
def test_transformers_copy_is_used_only_if_it_is_good(stub, tmp_path, cached, transfers):
    blobs = tmp_path / "hf home/hub/models--acme--model/blobs"
    blobs.mkdir(parents=True)
    (blobs / hashlib.sha256(BIG).hexdigest()).write_bytes(cached)
    assert hub.download(REPO, "big.bin").read_bytes() == BIG
    assert len(stub.downloads) == transfers


def test_disk_space_is_checked_first(stub, free_space):
    free_space(1_000_000)
    with pytest.raises(DownloadError, match=r"big\.bin needs 6\.0 MB, but .* has 1\.0 MB free"):
        hub.download(REPO, "big.bin")
    assert stub.downloads == []


@pytest.mark.parametrize(
    ("status", "advice"), [(401, "HF_TOKEN"), (403, "HF_TOKEN"), (404, "has no")]
)
def test_a_refusal_is_one_line_and_is_not_retried(stub, status, advice):
    stub.status = status
    with pytest.raises(DownloadError, match=advice) as caught:
        hub.download(REPO, "big.bin")
    assert f"HTTP {status}" in str(caught.value)
    assert "\n" not in str(caught.value)
    assert "hf_secret" not in str(caught.value)
    assert len(stub.requests) == 1


@pytest.fixture
def list_with_the_library(stub, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    huggingface_hub.close_session()  # it holds the proxy variables of its first use
    yield lambda: list(huggingface_hub.HfApi(stub.url).list_repo_tree(REPO))
    huggingface_hub.close_session()


def test_a_failed_listing_need_not_wait_as_the_librarys_does(
    stub, list_with_the_library, monkeypatch
):
    stub.status, waits = 503, stub.waits
    monkeypatch.setattr(time, "sleep", waits.append)
    with pytest.raises(DownloadError):
        hub.list_files(REPO, retries=False)
    assert waits == []
    with pytest.raises(HfHubHTTPError):
        list_with_the_library()
    assert sum(waits) > 20


def test_the_token_follows_no_link_as_the_librarys_does(stub, list_with_the_library):
    with serving_hub() as other:
        other.files, stub.next_pages_at = FILES, other.url
        assert len(hub.list_files(REPO)) == len(FILES)
        assert other.requests == []
        list_with_the_library()
    assert [request.headers["Authorization"] for request in other.requests] == ["Bearer hf_secret"]


def test_an_unreachable_hub_is_named_without_its_password(stub, monkeypatch):
    with serving_hub() as stopped:
        address = stopped.url.removeprefix("http://")
    monkeypatch.setenv("HF_ENDPOINT", f"http://me:password@{address}")
    with pytest.raises(DownloadError, match=f"^cannot download acme/model from {address}: "):
        hub.list_files(REPO)
    assert stub.waits == [1, 2]


@pytest.mark.parametrize(
    ("repo", "name"), [(REPO, "../x"), (REPO, "/x"), (REPO, ""), ("../x", "y"), ("a/b?c", "y")]
)
def test_a_name_cannot_leave_the_cache(stub, repo, name):
    with pytest.raises(DownloadError, match="does not name a file"):
        hub.download(repo, name)
    assert stub.requests == []


def test_the_token_goes_to_the_hub_but_not_to_its_file_server(stub):
    with serving_hub() as file_server:
        file_server.files, stub.redirect_to = FILES, file_server.url
        assert hub.download(REPO, "big.bin").read_bytes() == BIG
    assert {request.headers["Authorization"] for request in stub.requests} == {"Bearer hf_secret"}
    assert [request.headers["Authorization"] for request in file_server.requests] == [None]


def test_the_proxy_variable_is_honoured(stub, monkeypatch):
    with serving_hub() as proxy:
        proxy.files = FILES
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        assert hub.download(REPO, "config.json").read_bytes() == b"{}"
    assert stub.requests == []


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_a_private_certificate_works_once_it_is_trusted(monkeypatch, tmp_path):
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    command = ["openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    with serving_hub(tls) as private:
        private.files = FILES
        monkeypatch.setenv("HF_ENDPOINT", private.url)
        with pytest.raises(DownloadError, match="set SSL_CERT_FILE"):
            hub.list_files(REPO)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
        assert hub.download(REPO, "config.json").read_bytes() == b"{}"


def test_a_conversion_fetches_only_what_it_needs_and_then_works_offline(
    stub, checkpoint_of, monkeypatch, out
):
    publish(stub, checkpoint_of("codegen").folder)
    stub.files |= {"pytorch_model.bin": BIG, "modeling_codegen.py": b"raise SystemExit"}
    convert_to_gguf(REPO, out)
    fetched = {name for name, _ in stub.downloads}
    assert fetched == {
        "config.json",
        "tokenizer.json",
        "tokenizer_config.json",
        "model.safetensors",
    }

    stub.requests.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert convert_to_gguf(REPO, out.with_name("smaller"), "q4_0").is_file()
    assert stub.requests == []


def test_a_conversion_follows_an_update_on_the_hub(stub, copy_of, out):
    folder = copy_of("codegen").folder
    publish(stub, folder)
    before = convert_to_gguf(REPO, out).read_bytes()
    edit_config(folder, n_positions=256)
    publish(stub, folder)
    assert convert_to_gguf(REPO, out).read_bytes() != before
    assert [name for name, _ in stub.downloads].count("model.safetensors") == 1


def test_a_mistyped_relative_path_is_not_blamed_on_the_hub_alone(monkeypatch, tmp_path, out):
    (tmp_path / "models").mkdir()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DownloadError, match=r"^there is no folder models/typo, and .*HTTP 404"):
        convert_to_gguf("models/typo", out)
