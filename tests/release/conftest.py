"""Programs that follow the manual of release 0.1.0 (commit 7194c25), and files that it stored.

When one of these tests fails, the product has broken a promise: mend the product.
"""

import os

import pytest


@pytest.fixture(autouse=True)
def _in_an_empty_folder_with_no_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for key in list(os.environ):
        if key.startswith(("COPILOT_PROXY_", "TRITON_", "API_EXTERNAL_PORT")):
            monkeypatch.delenv(key)
