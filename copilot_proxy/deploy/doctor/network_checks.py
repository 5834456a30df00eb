"""Whether the hub can be trusted from here, and whether the API answers."""

import os
import ssl
import time

import certifi
import httpx

from converter.transfer import open_client, trusted_certificates
from copilot_proxy.config.sources import CHECKOUT
from copilot_proxy.deploy.doctor.gpu_checks import CannotTell
from copilot_proxy.errors import SetupError
from copilot_proxy.network.client import Endpoint, ask
from copilot_proxy.network.ports import PortNeedsRoot, require_free_port

CERTIFICATES = CHECKOUT / "docker" / "certificates"


def check_port(host: str, port: int, *, is_ours: bool, for_docker: bool) -> str:
    if is_ours:
        return f"{port} is held by your server"
    try:
        require_free_port(host, port)
    except PortNeedsRoot:
        if not for_docker:
            raise
        raise CannotTell(f"only root can try port {port}") from None
    return f"{port} is free"


def check_tls(*, for_docker: bool) -> str:
    if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
        raise CannotTell("HF_HUB_OFFLINE is set")
    hub = os.environ.get("HF_ENDPOINT") or "https://huggingface.co"
    if not _is_trusted(hub, trusted_certificates()):
        raise SetupError(
            "The model hub's certificate is not trusted, so a proxy probably inspects TLS here. "
            "Add its CA certificate to the system's store, or name the file in SSL_CERT_FILE."
        )
    if for_docker:
        # An image trusts the public authorities and docker/certificates, not this machine's store.
        in_image = ssl.create_default_context(cafile=certifi.where())
        for file in sorted(CERTIFICATES.glob("*.crt")):
            try:
                in_image.load_verify_locations(file)
            except OSError:
                raise SetupError(f"{file} is not a certificate in PEM form.") from None
        if not _is_trusted(hub, in_image):
            raise SetupError(
                "A proxy inspects TLS here, and containers do not trust it as this machine does. "
                "Copy its CA certificate to docker/certificates/proxy.crt in the checkout."
            )
    return "the model hub's certificate is trusted"


def check_completion(endpoint: Endpoint | None) -> str:
    if endpoint is None:
        raise SetupError("No server of yours is running. Run ./launch.sh -d")
    body = {"prompt": "def add(a, b):\n    return", "max_tokens": 8, "temperature": 0}
    started, url = time.monotonic(), endpoint.place
    reply = ask(endpoint, None, body, seconds=120)
    if reply.status_code == 401 and not endpoint.api_key:
        raise SetupError("The server needs a key. Give --api-key, or set COPILOT_PROXY_API_KEY.")
    try:
        if reply.status_code != 200:
            raise SetupError(f"HTTP {reply.status_code}: {reply.json()['error']['message']}")
        text, num_tokens = (
            reply.json()["choices"][0]["text"],
            reply.json()["usage"]["completion_tokens"],
        )
    except (ValueError, LookupError, TypeError):
        raise SetupError(
            f"{url} answered HTTP {reply.status_code} with no completion. Is it another program?"
        ) from None
    if not text:
        raise SetupError("The model answered with no text. Check its files and its tokenizer.")
    return f"{text!r}, {num_tokens} tokens in {time.monotonic() - started:.2f} s"


def _is_trusted(url: str, certificates: ssl.SSLContext) -> bool:
    try:
        with open_client(certificates) as client:
            client.head(url, timeout=10)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        if "certificate" in str(error).lower():
            return False
        raise CannotTell("the model hub cannot be reached; models on disk still work") from None
    return True
