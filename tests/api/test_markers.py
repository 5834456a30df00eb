import pytest

from copilot_proxy.api.dialects.markers import read_markers
from copilot_proxy.completion.request import Editor, Snippet
from copilot_proxy.errors import InvalidRequest

TWINNY_LAYOUTS = [
    "<PRE>{others} \n{heading}P <SUF> S <MID>",
    "<fim_prefix>{others}\n{heading}P<fim_suffix>S<fim_middle>",
    "<\uff5cfim▁begin\uff5c>{others}\n{heading}P<\uff5cfim▁hole\uff5c>S<\uff5cfim▁end\uff5c>",
    "{others}\n\n[SUFFIX]S[PREFIX]{heading}P",
    "<|file_sep|>{others}\n\n<|file_sep|>{heading}<|fim_prefix|>P<|fim_suffix|>S<|fim_middle|>",
]


@pytest.mark.parametrize(
    "prompt",
    [
        "<fim_prefix>P<fim_suffix>S<fim_middle>",
        "<fim_suffix>S<fim_prefix>P<fim_middle>",
        "<|fim_prefix|>P<|fim_suffix|>S<|fim_middle|>",
        "<\uff5cfim▁begin\uff5c>P<\uff5cfim▁hole\uff5c>S<\uff5cfim▁end\uff5c>",
        "<|code_prefix|>P<|code_suffix|>S<|code_middle|>",
        "<[fim-suffix]>S<[fim-prefix]>P<[fim-middle]>",
        "<PRE> P <SUF>S <MID>",
        "[SUFFIX]S[PREFIX]P",
        "\n\n[SUFFIX]S[PREFIX]P",
    ],
)
def test_a_clients_markers_are_read_back(prompt):
    assert read_markers(prompt) == ("P", "S", Editor())


def test_a_repository_layout_is_read_back():
    header = "<|repo_name|>shop\n<|file_sep|>b.py\ny = 2\n<|file_sep|>a.py\n"
    editor = read_markers(header + "<|fim_prefix|>P<|fim_suffix|>S<|fim_middle|>").editor
    assert editor == Editor(repo="shop", path="a.py", snippets=(Snippet("b.py", "y = 2\n"),))


@pytest.mark.parametrize(
    "prompt", ['T = "<fim_prefix>P<fim_suffix>S<fim_middle>', "<fim_prefix>x", "a[SUFFIX][PREFIX]"]
)
def test_markers_within_code_are_text(prompt):
    assert read_markers(prompt) is None


@pytest.mark.parametrize("layout", TWINNY_LAYOUTS)
@pytest.mark.parametrize("others", ["", "/*// File: b.c\nint b;*/"])
@pytest.mark.parametrize(("start", "end"), [("/*", "*/"), ("#", ""), ("--", "--[[ ]]--")])
def test_twinnys_spacing_heading_and_other_files_are_read_back(layout, others, start, end):
    heading = (
        f"\n{start} Language: C++ (cpp) {end}\n{start} File uri: file:///a/m%20n.cc (cpp) {end}\n"
    )
    editor = Editor(language="cpp", path="m n.cc", snippets=(Snippet("", others),) * bool(others))
    assert read_markers(layout.format(others=others, heading=heading)) == ("P", "S", editor)


def test_a_suffix_keeps_its_own_leading_space():
    assert read_markers("<PRE> x <SUF> = 1 <MID>").suffix == " = 1"


def test_a_repository_without_infill_markers_continues_its_last_file():
    marked = read_markers("<|repo_name|>shop\n<|file_sep|>b.py\ny = 2\n<|file_sep|>a.py\nx =")
    editor = Editor(repo="shop", path="a.py", snippets=(Snippet("b.py", "y = 2\n"),))
    assert marked == ("x =", "", editor)


def test_a_rewrite_in_an_unknown_layout_is_refused_with_the_setting_to_change():
    prompt = (  # Zed's zeta2 before May 2026
        "<|file_sep|>a.py\n<|fim_prefix|><<<<<<< CURRENT\n"
        "x = <|user_cursor|>\n=======\n<|fim_suffix|>\n<|fim_middle|>"
    )
    with pytest.raises(InvalidRequest, match='prompt_format to "star_coder"'):
        read_markers(prompt)
    assert read_markers(f"<fim_prefix>{prompt}<fim_suffix><fim_middle>").prefix == prompt
