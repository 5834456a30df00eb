import subprocess

import pytest
from dotenv import dotenv_values

from copilot_proxy.config.envfile import read_env_file
from copilot_proxy.errors import SetupError

TEXT = "# café\nMODEL=codegen-2B-multi\n\nMODEL_DIR=/srv/modèles\n"
VALUES = {"MODEL": "codegen-2B-multi", "MODEL_DIR": "/srv/modèles"}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/dev")
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.delenv("UNSET", raising=False)

    def read(content):
        path = tmp_path / ".env"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_env_file(path)

    return read


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings_and_line_ends(read, newline, encoding):
    assert read(TEXT.replace("\n", newline).encode(encoding)) == VALUES


BASH_READS_THE_SAME = [
    ("A=1", "1"),
    ("A=", ""),
    ("A= # unset for now", ""),
    ("  export A=1  ", "1"),
    ("A=1 # one", "1"),
    ("A=a#b", "a#b"),
    ("A=#b", "#b"),
    ("A=a=b", "a=b"),
    ("A=1\nA=2", "2"),
    ('A="a # b" # "c"', "a # b"),
    (r'A="say \"hi\" \$HOME \\"', 'say "hi" $HOME \\'),
    (r'A="C:\new\table"', r"C:\new\table"),
    (r"A=my\ models", "my models"),
    ("A='~/$HOME \\'", "~/$HOME \\"),
    ('A="two\nlines"', "two\nlines"),
    ("A=~/models", "/home/dev/models"),
    ("A=a~/b", "a~/b"),
    ('A="$HOME/a ${HOME}b"', "/home/dev/a /home/devb"),
    ("ROOT=/srv\nA=$ROOT/models", "/srv/models"),
    ("A=x${UNSET}y", "xy"),
    ("A=${EMPTY:-$HOME}", "/home/dev"),
    ("A=${EMPTY-d}${UNSET-e}", "e"),
    ("A=5$", "5$"),
]


@pytest.mark.parametrize(("text", "value"), BASH_READS_THE_SAME)
def test_values_are_what_bash_reads(read, text, value):
    assert read(text)["A"] == value
    script = f'{text}\nprintf %s "$A"'
    assert subprocess.check_output(["bash", "-c", script], text=True) == value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("A = 1", "1"),
        ('A = " padded " ', " padded "),
        ("A=/srv/my models  # FauxPilot wrote no quotes", "/srv/my models"),
        ("A=/home/o'neil/models", "/home/o'neil/models"),
        (r"A=C:\Users\dev\new models", r"C:\Users\dev\new models"),
        (r"A=\\server\share", r"\\server\share"),
        ('A="C:\\models\\"\nB="2"', "C:\\models\\"),
        ('A="~/my models"', "/home/dev/my models"),
        ("A=a$$b", "a$b"),
        (b"# caf\xe9\nA=1", "1"),
    ],
)
def test_values_as_people_type_them(read, text, value):
    assert read(text)["A"] == value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("A=$HOME/models", "/home/dev/models"),
        ("A=a$$b", "a$b"),
        ("A='${HOME}'", "${HOME}"),
        (r'A="C:\new"', r"C:\new"),
        ('A="C:\\models\\"', "C:\\models\\"),
    ],
)
def test_values_that_python_dotenv_would_change(read, tmp_path, text, value):
    assert read(text)["A"] == value
    assert dotenv_values(tmp_path / ".env").get("A") != value


def test_pwd_is_the_folder_of_the_file(read, tmp_path):
    assert read("A=$PWD/models") == {"A": f"{tmp_path}/models"}


@pytest.mark.parametrize(
    "line",
    [
        b"hunter2",
        b"KEY hunter2",
        b"=hunter2",
        b'KEY="hunter2',
        b"KEY= 'hunter2",
        b'KEY="hunter2" extra',
        "KEY=\u201chunter2\u201d".encode(),
        b"KEY=$(hunter2)",
        b"KEY=${hunter2",
        b"KEY=hunter2\xe9",
        "KEY=hunter2".encode("utf-16"),  # PowerShell's >> onto a UTF-8 file
    ],
)
def test_a_malformed_line_is_named_but_never_quoted(read, line):
    with pytest.raises(SetupError, match=r"\.env, line 3: ") as error:
        read(b"A=1\r\n\r\n" + line + b"\r\nB=2\r\n")
    assert "hunter2" not in str(error.value).partition("line 3")[2]


def test_format_version(read):
    assert read("COPILOT_PROXY_ENV_VERSION=1\nA=1")["A"] == "1"
    with pytest.raises(SetupError, match="format 2"):
        read("COPILOT_PROXY_ENV_VERSION=2")
    with pytest.raises(SetupError, match="whole number"):
        read("COPILOT_PROXY_ENV_VERSION=new")


def test_no_file_means_no_settings(tmp_path):
    assert read_env_file(tmp_path / ".env") == {}
    (tmp_path / ".env").mkdir()  # a common name for a virtual environment
    assert read_env_file(tmp_path / ".env") == {}
