import pytest

from tests.scripted import ScriptedEngine, serving

JAVA = "class A {\n    int f(int x) {\n"
BODY = ["        a();", "\n", "        b();", "\n    ", "}", "\n\n    ", "int g() {", "\n"]


def ask(script, **body):
    engine = ScriptedEngine(*script, context_length=body.pop("context_length", 4096))
    with serving(engine) as server:
        return engine, server.complete(**body)["choices"][0]


@pytest.mark.parametrize(
    ("fields", "defaults"),
    [
        ({}, (16, 1)),
        ({"suffix": ""}, (128, 0)),
        ({"extra": {}}, (128, 0)),
        ({"prompt": "<fim_prefix>x<fim_suffix><fim_middle>"}, (128, 0)),
    ],
)
def test_editors_get_their_own_defaults(fields, defaults):
    engine, _ = ask([], **{"prompt": "x", "max_tokens": None, "temperature": None} | fields)
    assert (engine.jobs[0].max_new_tokens, engine.jobs[0].sampling.temperature) == defaults


def test_copilots_block_ends_at_the_brace_whose_indent_it_sent_apart():
    extra = {"language": "java", "next_indent": 4, "trim_by_indentation": True}
    engine, choice = ask(BODY, prompt=JAVA, suffix="}\n}\n", extra=extra)
    assert (choice["text"], choice["finish_reason"]) == ("        a();\n        b();", "stop")
    assert engine.num_steps == 5


def test_next_indent_says_that_the_block_goes_on():
    _, choice = ask(BODY, prompt=JAVA, suffix="c();\n    }\n}\n", extra={"next_indent": 8})
    assert choice["text"] == "        a();"


def test_a_client_that_ends_blocks_itself_gets_more_than_a_statement():
    extra = {"next_indent": 8, "trim_by_indentation": False}
    _, choice = ask(BODY, prompt=JAVA, suffix="c();\n    }\n}\n", extra=extra)
    assert choice["text"] == "        a();\n        b();"


def test_a_suggestion_streams_without_waiting_for_its_end():
    with serving(ScriptedEngine("a", ",", " f(", "b", ")", ")", "\n")) as server:
        events = server.events(prompt="print(", suffix=")\n")
    assert [event["choices"][0]["text"] for event in events] == ["a", ",", " f(", "b", ")", ""]


def test_the_model_sees_line_feeds_and_a_crlf_file_gets_its_own_line_ends():
    script = ["a", "\r\n    ", "b", "\n\n    ", "c"]
    engine, choice = ask(script, prompt="#\r\ndef f():\r\n    ", suffix="\r\n", stop="\r\n\r\n")
    assert (engine.prompt_seen(), choice["text"]) == ("#\ndef f():\n    ", "a\r\n    b")


@pytest.mark.parametrize(("context_length", "shown"), [(4096, True), (150, False)])
def test_other_files_get_only_the_space_that_is_left(context_length, shown):
    prompt = "let a = 1;\n" * 10 + "f"
    extra = {"context": ["Path: a.ts", "Compare this snippet from b.ts:\nlet far = 2;"]}
    engine, _ = ask([], prompt=prompt, extra=extra, context_length=context_length)
    snippet = "// b.ts\n// let far = 2;\n\n" if shown else ""
    assert engine.prompt_seen() == snippet + "// a.ts\n" + prompt


def test_the_start_of_an_overlong_file_stays_still_while_lines_are_typed():
    lines = [f"value_{number} = {number}\n" for number in range(430)]
    engine, starts = ScriptedEngine(), set()
    with serving(engine) as server:
        for count in range(400, 430):
            server.complete(prompt="".join(lines[:count]), suffix="")
            starts.add(engine.prompt_seen().partition("\n")[0] + "\n")
            assert len(engine.jobs[-1].prompt_ids) > 0.7 * 4096
    assert len(starts) <= 3
    assert starts <= set(lines)
