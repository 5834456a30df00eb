"""What was written against release 0.1.0 (commit ae7087b), and what that release stored.

This folder passes on that commit as well, so it uses no helper from the folders beside it. When
one of its tests fails, the product has broken a promise: mend the product.
"""

import os

import pytest


@pytest.fixture(autouse=True)
def _in_an_empty_folder_with_no_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for key in list(os.environ):
        if key.startswith(("COPILOT_PROXY_", "TRITON_", "API_EXTERNAL_PORT")):
            monkeypatch.delenv(key)
