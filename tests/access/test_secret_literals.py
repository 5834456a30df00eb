"""Secrets in the forms that code and scripts give them, and files that exist to hold them."""

import pytest

from copilot_proxy.access.secret_files import blank_secrets, is_secret_file

KEY = "\n".join(["MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"] * 3)


@pytest.mark.parametrize(
    ("path", "form", "value"),
    [
        ("a.py", 'İ = 1\nDB_PASSWORD: str = "§"\n', "correct horse"),
        ("a.py", 'DB_PASS = "§"', "swordfish"),
        ("a.py", 'os.getenv("DB_PASSWORD", "§")', "swordfish"),
        ("a.py", 'os.environ["DB_PASSWORD"] = "§', "swordfish"),
        ("a.py", "id = '§'", "AKIA" + "A" * 16),
        ("a.py", "auth(§)", "ghp_" + "a1" * 18),
        ("a.py", "postgres://app:§@db/shop", "hunter@22"),
        ("a.py", "-----BEGIN " + "PRIVATE KEY-----§-----END PRIVATE KEY-----", f"\n{KEY}\n"),
        ("a.py", "connect('§')", "vendor_" + "Zq8xKt2mWv5bRn7c" * 2),
        ("a.js", "const dbPassword = process.env.DB_PASSWORD || '§';", "swordfish"),
        ("a.properties", "password=${DB_PASSWORD:§}", "swordfish"),
        ("a.go", 'apiKey := "§"', "abcd1234efgh"),
        ("a.php", "'password' => '§',", "swordfishes"),
        ("a.php", "define( 'DB_PASSWORD', '§' );", "swordfish"),
        ("a.sql", "CREATE USER app WITH PASSWORD '§';", "swordfish"),
        ("a.sql", "CREATE USER app IDENTIFIED BY '§';", "swordfish"),
        ("a.js", 'headers.set("Authorization", "Bearer §")', "abcdefgh12345678"),
        ("a.cs", '"Server=db;Password=§;"', "swordfish"),
        ("a.json", '{"db_password": "§", "port": 1}', "hunter2hunter2"),
        ("pom.xml", "<password>§</password>", "swordfish"),
        ("run.ps1", "$env:DB_PASS=§", "swordfish"),
        ("run.sh", "mysql -u root -p§ shop", "swordfish"),
        ("run.sh", "curl -s \\\n  -u ada:§ https://example.com", "swordfish"),
        (".bashrc", "export AWS_SECRET_ACCESS_KEY=§", "abcdefgh"),
        ("Dockerfile", "ENV DB_PASSWORD §", "swordfish"),
        ("app.YML", "db:\r\n  Password : '§'\r\n", "correct horse"),
        ("app.yaml.example", "password: §", "hunter2-example"),
        ("pod.yaml", "- name: DB_PASSWORD\n  value: §\n", "swordfish"),
    ],
)
def test_a_secret_is_removed_and_all_else_is_kept(path, form, value):
    line_ends = "\n" * value.count("\n")
    assert blank_secrets(path, form.replace("§", value)) == form.replace("§", line_ends)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.java", 'String KEY_PASSWORD = "user_password";'),
        ("a.java", 'String TOKEN_URL = "https://example.com/oauth2/token";'),
        ("a.py", "def log_in(password: str = '', name='ada'):"),
        ("a.py", 'password = os.environ["PASSWORD"]\npassword = read_password'),
        ("a.py", 'token = "${GITHUB_TOKEN_2}"\nbypass = "always"'),
        ("a.py", "url = 'http://localhost:5000/a@b'"),
        ("a.py", f"commit = '{'3fa9c1d2e7' * 4}'\nkeys = ('api_key', 'base_url')"),
        ("deploy.sh", 'export API_KEY="$KEY"\nTOKEN=$(cat file)\nmysql -p shop'),
        ("app.yaml", "password: ${DB_PASSWORD}\ntoken: '{{ token }}'\nsecret: false"),
        ("app.yaml", "password:\n  length: 12\nmax_tokens: 1024"),
    ],
)
def test_names_and_references_are_no_secrets(path, text):
    assert blank_secrets(path, text) == text


@pytest.mark.parametrize(
    "path",
    [
        *("/p/.env", "/p/.env.local", "/p/prod.env", "/p/tls.KEY", "/p/secrets.yaml"),
        *("/home/a/.ssh/config", r"c:\Users\a\.aws\config", "/dev/shm/pass.Ab3dEf9hIjK/a.txt"),
    ],
)
def test_files_of_secrets_are_known_by_name(path):
    assert is_secret_file(path)


@pytest.mark.parametrize("path", ["/p/env.py", "/p/secretary.txt", "/p/keys.ts", "/p/password.go"])
def test_code_gets_suggestions_whatever_it_is_about(path):
    assert not is_secret_file(path)
