"""Secrets in the forms that code and scripts give them."""

import pytest

from copilot_proxy.access.secret_files import may_hold_secrets


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("a.py", 'DB_PASSWORD: str = "correct horse"', True),
        ("a.go", 'apiKey := "abcd1234efgh"', True),
        ("a.php", "'password' => 'swordfishes',", True),
        ("a.js", 'headers.set("Authorization", "Bearer abcdefgh12345678")', True),
        ("pom.xml", "<password>swordfish</password>", True),
        ("run.ps1", "$env:DB_PASS=swordfish", True),
        ("app.yaml.example", "password: hunter2-example", True),
        ("a.java", 'String KEY_PASSWORD = "user_password";', False),
        ("a.java", 'String TOKEN_URL = "https://example.com/oauth2/token";', False),
        ("a.py", "def log_in(password: str = ''):", False),
    ],
)
def test_a_literal_is_known_by_what_it_is_called(path, text, expected):
    assert may_hold_secrets(path, text) == expected
