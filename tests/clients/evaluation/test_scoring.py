from pathlib import Path

import pytest

from copilot_proxy.clients.bench.passages import typists_passages
from copilot_proxy.clients.evaluation.cursors import Case, choose_cases
from copilot_proxy.clients.evaluation.parsing import still_parses
from copilot_proxy.clients.evaluation.running import passes
from copilot_proxy.clients.evaluation.scoring import score
from copilot_proxy.errors import SetupError

CASE = Case(path=Path("a.py"), kind="mid-line", above="print(", hidden="a, b", below=")\nrun()\n")


@pytest.mark.parametrize(
    ("text", "exact", "parses", "nothing_doubled"),
    [
        ("a, b", True, True, True),
        ("a, b)", True, False, False),
        ("a, b\nrun()", True, False, False),
        ("a, c", False, True, None),
        ("", False, True, None),
    ],
)
def test_a_suggestion_is_judged(text, exact, parses, nothing_doubled):
    result = score(CASE, text)
    assert (result.exact_match, result.parses, result.nothing_doubled) == (
        exact,
        parses,
        nothing_doubled,
    )


def test_edit_similarity():
    assert score(CASE, "a, c").edit_similarity == 0.75


@pytest.mark.parametrize(
    ("extension", "code"),
    [
        *((extension, "f(1);") for extension in (".py", ".js", ".ts", ".tsx")),
        *((extension, "int x = f(1);") for extension in (".c", ".cpp", ".java")),
        (".go", "package a\nvar x = f(1)\n"),
        (".rs", "fn a() { f(1); }"),
        (".sh", "x=$(f)"),
    ],
)
def test_a_doubled_bracket_does_not_parse(extension, code):
    assert still_parses(code, code, extension)
    assert still_parses(code, code.replace(")", "))"), extension) is False


def test_cursors_are_seeded_and_hide_part_of_one_line(tmp_path):
    source = "".join(f"def f{n}(x):\r\n    return round(x, {n})\r\n" for n in range(40))
    (tmp_path / "node_modules").mkdir()
    for name in "a.py", "node_modules/b.js", "notes.txt":
        (tmp_path / name).write_bytes(source.encode("utf-8-sig"))
    (tmp_path / "binary.c").write_bytes(b"\xff\x00" * 99)

    first, again, other = (
        choose_cases(tmp_path, 24, seed=s, context_characters=99) for s in (1, 1, 2)
    )
    assert first == again != other
    assert (len(set(first)), len({case.kind for case in first})) == (24, 3)
    for case in first:
        assert (case.path.name, case.above + case.hidden + case.below) == ("a.py", source)
        assert case.hidden
        assert not set(case.hidden) & set("\r\n")


@pytest.mark.parametrize(
    "program",
    [
        "assert False",
        "raise SystemExit(0)",
        "import os; os._exit(0)",
        "x = b'a' * 2**31",
        "input()",
    ],
)
def test_a_program_that_does_not_reach_its_end_fails(program):
    assert not passes(program)


def test_an_endless_program_is_stopped():
    assert not passes("while True: pass", seconds=0.2)


def test_a_program_sees_no_secret(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "secret")
    assert passes("import os; assert 'HF_TOKEN' not in os.environ")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("import os\nprint('café')\n".encode("cp1252"), "a.py is not UTF-8"),
        ("import os\nprint('café')\n".encode("utf-16"), "a.py is not UTF-8"),
        (b"print(1000)\n" * 50_000, "a.py is larger than 500,000 bytes"),
        (None, "a.py: No such file"),
    ],
    ids=["cp1252", "utf-16", "large", "broken link"],
)
def test_eval_and_bench_say_why_a_folder_gives_no_code(tmp_path, content, cause):
    if content:
        (tmp_path / "a.py").write_bytes(content)
    else:
        (tmp_path / "a.py").symlink_to("gone.py")
    with pytest.raises(SetupError, match=cause):
        choose_cases(tmp_path, 1, seed=0, context_characters=99)
    with pytest.raises(SetupError, match=cause):
        typists_passages(tmp_path, None, seed=0)


@pytest.mark.parametrize(("name", "line_end"), [("A.PY", "\n"), ("a.py", "\r")])
def test_capitals_in_a_name_and_cr_line_ends_change_nothing(tmp_path, name, line_end):
    (tmp_path / name).write_bytes(f"import os{line_end}print(os.name){line_end}".encode())
    [case] = choose_cases(tmp_path, 9, seed=0, context_characters=99)
    assert case.above + case.hidden + case.below == "import os\nprint(os.name)\n"
    result = score(case, case.hidden)
    assert (result.language, result.parses) == ("python", True)
