"""Serves the files in page/. They hold nothing of this server's, so they need no key."""

import mimetypes
import secrets
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

FOLDER = Path(__file__).parent / "page"
HEADERS = {
    # Revalidated each time, so that an upgrade never meets yesterday's scripts.
    "Cache-Control": "no-cache",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{nonce}'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)

# The Windows registry may call scripts text/plain, and browsers then refuse to run them.
mimetypes.add_type("text/javascript", ".js")

router = APIRouter()
_assets = StaticFiles(directory=FOLDER / "assets")


@router.api_route("/", methods=["GET", "HEAD"])
def playground() -> Response:
    return _page("index.html")


@router.api_route("/docs", methods=["GET", "HEAD"])
def api_reference() -> Response:
    """Serve our own viewer, since FastAPI's loads its scripts from a CDN."""
    return _page("docs.html")


@router.api_route("/assets/{name:path}", methods=["GET", "HEAD"])
async def asset(name: str, request: Request) -> Response:
    response = await _assets.get_response(name, request.scope)
    response.headers.update(HEADERS)
    return response


def _page(name: str) -> Response:
    nonce = secrets.token_urlsafe(16)  # for the one style sheet that CodeMirror writes
    html = (FOLDER / name).read_text(encoding="utf-8").replace("{nonce}", nonce)
    policy = {"Content-Security-Policy": POLICY.format(nonce=nonce)}
    return HTMLResponse(html, headers=HEADERS | policy)
