"""What the language server sends: the text around a position, and passages of other files."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lsprotocol.types import Position

from copilot_proxy.access.secret_files import is_secret_file, may_hold_secrets
from copilot_proxy.clients.lsp.neighbours import Neighbours
from copilot_proxy.clients.lsp.positions import Sides, split_at

LINES = st.lists(st.text("aé🙂\t\f\x85\u2028"), min_size=1, max_size=4)
FILES = {
    f"{name}.py": f"def {name}_total({name}_count):\n    return {name}_count"
    for name in ("apple", "berry", "cherry", "damson")
}


@pytest.mark.parametrize(
    ("encoding", "codec", "unit"),
    [("utf-8", "utf-8", 1), ("utf-16", "utf-16-le", 2), ("utf-32", "utf-32-le", 4)],
)
@given(before=LINES, after=LINES, line_end=st.sampled_from(["\n", "\r\n", "\r"]))
def test_a_text_is_split_where_the_cursor_is(encoding, codec, unit, before, after, line_end):
    text = line_end.join(before) + line_end.join(after)
    position = Position(len(before) - 1, len(before[-1].encode(codec)) // unit)
    assert split_at(text, position, encoding) == (
        "\n".join(before),
        "\n".join(after),
    )


@pytest.mark.parametrize(("line", "prefix"), [(0, "a🙂"), (1, "a🙂\nb"), (7, "a🙂\nb")])
def test_a_position_past_an_end_means_that_end(line, prefix):
    assert split_at("a🙂\r\nb", Position(line, 99), "utf-16").prefix == prefix


@pytest.mark.parametrize(
    ("encoding", "character", "prefix"),
    [
        ("utf-16", 2, "a🙂"),
        ("utf-8", 4, "a🙂"),
        ("utf-16", 4, "a🙂\ud83d"),
        ("utf-8", 8, "a🙂\ud83d"),
    ],
)
def test_a_character_is_never_split_and_half_of_one_counts(encoding, character, prefix):
    assert split_at("a🙂\ud83d b", Position(0, character), encoding).prefix == prefix


def paths(neighbours, prefix, files=FILES):
    return [passage.path for passage in neighbours.choose(Sides(prefix, ""), files)]


def test_the_passage_that_shares_names_is_found_deep_in_a_file():
    filler = "".join(f"def other_{n}(value):\n    return value\n\n" for n in range(100))
    files = FILES | {
        "big.py": filler + "def net_price(basket):\n    return basket.cents\n" + filler
    }
    [passage] = Neighbours().choose(Sides("def show(basket, value):\n  net_price(", ""), files)
    assert "def net_price(basket):\n    return basket.cents" in passage.text


def test_passages_stay_while_typing_and_new_ones_go_last():
    neighbours, prefix = Neighbours(), "from damson import damson_total\n"
    line = "apple_total(apple_count) + apple"
    for length in range(len(line) + 1):
        assert paths(neighbours, prefix + line[:length]) == ["damson.py"]
    prefix += line + "\n"
    assert paths(neighbours, prefix) == ["damson.py", "apple.py"]
    prefix += "berry_total(berry)\ncherry_total(cherry_count, cherry)\n"
    full = paths(neighbours, prefix)
    assert full == ["damson.py", "apple.py", "cherry.py"]
    assert paths(neighbours, prefix + "berry_count\n" * 31) == full
    assert paths(neighbours, prefix + "berry_count = berry_total()\n" * 32) == ["berry.py"]


def test_a_jump_or_an_edit_elsewhere_changes_them():
    neighbours, prefix = Neighbours(), "apple_total(apple_count)\n"
    assert paths(neighbours, prefix) == ["apple.py"]
    assert paths(neighbours, prefix, FILES | {"apple.py": "gone = 1"}) == []
    assert paths(neighbours, prefix) == ["apple.py"]
    assert paths(neighbours, prefix + "\n" * 100 + "berry_total(berry_count)") == ["berry.py"]


@pytest.mark.parametrize(
    "path",
    [
        *("/p/.env", "/p/.env.local", "/p/prod.env", "/p/tls.KEY", "/p/secrets.yaml"),
        *("/home/a/.ssh/config", r"c:\Users\a\.aws\config", "/dev/shm/pass.Ab3dEf9hIjK/a.txt"),
    ],
)
def test_files_of_secrets_are_known_by_name(path):
    assert is_secret_file(path)


@pytest.mark.parametrize("path", ["/p/env.py", "/p/.venv/a.py", "/p/keys.ts", "/p/password.go"])
def test_code_gets_suggestions_whatever_it_is_about(path):
    assert not is_secret_file(path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-----BEGIN OPENSSH " + "PRIVATE KEY-----", True),
        ("id = 'AKIA" + "A" * 16 + "'", True),
        ("ghp_" + "a1" * 18, True),
        ("postgres://app:hunter22@db/shop", True),
        ('{"db_password": "hunter2hunter2"}', True),
        ('password = os.environ["PASSWORD"]', False),
        ('token = "${GITHUB_TOKEN_2}"', False),
        ("url = 'http://localhost:5000/a@b'", False),
    ],
)
def test_credentials_are_known_by_their_shape(text, expected):
    assert may_hold_secrets("a.py", text) == expected


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("app.yaml", "db:\n  password: hunter2-example\n", True),
        ("app.YML", "db:\r\n  Password : 'correct horse'\r\n", True),
        ("app.properties", "spring.datasource.password=swordfish", True),
        ("deploy.sh", "export API_KEY=abcdefgh", True),
        (".bashrc", "export AWS_SECRET_ACCESS_KEY=abcdefgh", True),
        ("deploy.sh", 'export API_KEY="$KEY"\nTOKEN=$(cat file)', False),
        ("app.yaml", "password: ${DB_PASSWORD}\ntoken: '{{ token }}'\nsecret: false", False),
        ("app.yaml", "password:\n  length: 12\nmax_tokens: 1024", False),
        ("app.py", "password = read_password", False),
    ],
)
def test_a_setting_needs_no_quotes_to_be_a_secret(path, text, expected):
    assert may_hold_secrets(path, text) == expected
