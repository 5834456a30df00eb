import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from copilot_proxy.api.dialects.infill import LineLimit
from copilot_proxy.completion.request import Delta
from tests.scripted import HANG, ScriptedEngine, serving
from tests.servers import eventually, parse_events

PLACE = {"input_prefix": "def f(x):\n", "prompt": "    if x:", "input_suffix": "\n"}
SCRIPT = ["\n        a", "()", "\n        b", "()", "\n    else", ":", "\n        c", "()"]
WHOLE = "".join(SCRIPT)


def infill(engine, **fields):
    with serving(engine) as server:
        return server.http.post("/infill", json=PLACE | fields)


def test_the_cursors_line_follows_the_prefix_and_chunks_come_first():
    engine = ScriptedEngine(*SCRIPT)
    reply = infill(engine, input_extra=[{"filename": "g.py", "text": "g = 1\n", "time": [1, 2]}])
    assert engine.prompt_seen() + engine.jobs[-1].forced_start.decode() == (
        "# g.py\n# g = 1\n\ndef f(x):\n    if x:"
    )
    assert reply.json()["content"] == WHOLE
    assert '"content":"' in reply.text  # llama.vim drops a reply with a space after the colon


def test_n_indent_ends_the_text_and_the_work():
    reply = infill(ScriptedEngine(*SCRIPT[:6], HANG), n_indent=8)
    assert reply.json()["content"] == "\n        a()\n        b()"


def test_a_stream_holds_the_same_text_and_ends_with_the_summary():
    *parts, last = parse_events(infill(ScriptedEngine(*SCRIPT), stream=True))
    assert "".join(part["content"] for part in parts) == WHOLE
    assert not any(part["stop"] for part in parts)
    assert (last["stop"], last["tokens_predicted"]) == (True, len(SCRIPT))


def test_response_fields_are_given_under_their_paths():
    fields = ["content", "timings/predicted_n", "truncated", "no/such"]
    reply = infill(ScriptedEngine(*SCRIPT), response_fields=fields, n_predict=2)
    assert reply.json() == {
        "content": "\n        a()",
        "timings/predicted_n": 2,
        "truncated": False,
    }


@pytest.mark.parametrize("background_work", [False, True])
def test_a_warming_call_reads_the_chunks_and_generates_nothing(background_work):
    engine = ScriptedEngine(*SCRIPT, background_work=background_work)
    chunks = [{"filename": "a.h", "text": "int a;\n"}]
    fields = {"input_prefix": "", "prompt": "", "input_extra": chunks, "n_predict": 0}
    with serving(engine) as server:
        reply = server.http.post("/infill", json=PLACE | fields)
        eventually(lambda: engine.jobs)
    assert (reply.json()["content"], engine.num_steps) == ("", 0)
    assert [job.max_new_tokens for job in engine.jobs] == [0]
    assert "// int a;\n" in engine.prompt_seen()


def test_sampling_options_reach_the_engine():
    engine = ScriptedEngine()
    infill(engine, temperature=0.5, top_k=40, top_p=0.9, seed=-1, n_predict=-1, stop=["!"])
    job = engine.jobs[0]
    sampling = job.sampling
    assert (sampling.temperature, sampling.top_k, sampling.top_p) == (0.5, 40, 0.9)
    assert (sampling.seed, job.stops) == (None, ("!",))
    assert job.max_new_tokens + len(job.prompt_ids) > 4000


@pytest.mark.parametrize(
    "fields",
    [{"logprobs": 2}, {"echo": True}, {"n_cmpl": 0}, {"n_indent": -1}, {"input_suffix": None}],
)
def test_what_cannot_be_honoured_is_refused_by_name(fields):
    reply = infill(ScriptedEngine(), repeat_penalty=1.0, **fields)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, *fields)


@pytest.mark.parametrize(
    ("samplers", "expected"),
    [
        (["penalties", "top_k", "min_p", "temperature", "top_p"], (1, 0.5, 40, 0.9)),
        (["top_k", "temperature"], (0, 0.5, 40, 1)),
        (["top_k", "top_p", "infill"], (0, 1, 40, 0.9)),
        ([], (0, 1, 0, 1)),
        (["top_p", "temperature"], "temperature must come before top_p"),
        (["top_k", "penalties"], "penalties must come before top_k"),
        (["top_q"], "the names are"),
        ("kpt", "list"),
    ],
)
def test_samplers_choose_the_steps_or_are_refused(samplers, expected):
    engine, options = ScriptedEngine(), {"temperature": 0.5, "top_k": 40, "top_p": 0.9}
    reply = infill(engine, samplers=samplers, presence_penalty=1, **options)
    if isinstance(expected, str):
        assert (reply.status_code, reply.json()["error"]["param"]) == (400, "samplers")
        assert expected in reply.json()["error"]["message"]
    else:
        used = engine.jobs[0].sampling
        assert (used.presence_penalty, used.temperature, used.top_k, used.top_p) == expected


@pytest.mark.parametrize("name", ["n_cmpl", "n"])
def test_greedy_alternatives_are_a_list_that_costs_one_job(name):
    engine = ScriptedEngine(*SCRIPT)
    # The rest of what llama.vscode sends by default.
    usual = {"top_k": 40, "top_p": 0.99, "samplers": ["top_k", "top_p", "infill"], "id_slot": 0}
    replies = infill(engine, **usual, **{name: 3}).json()
    assert [(reply["index"], reply["content"]) for reply in replies] == [*enumerate([WHOLE] * 3)]
    assert replies[0]["generation_settings"]["n_ctx"] == 4096
    assert len(engine.jobs) == 1


@pytest.mark.parametrize("temperature", [0, 1])
def test_each_streamed_alternative_has_its_limits_and_its_last_event(temperature):
    engine = ScriptedEngine(*SCRIPT[:6], HANG)
    events = parse_events(
        infill(engine, n_cmpl=2, n_indent=8, temperature=temperature, stream=True)
    )
    for index in range(2):
        *parts, last = (event for event in events if event["index"] == index)
        assert "".join(part["content"] for part in parts) == "".join(SCRIPT[:4])
        assert last["stop"]
    assert len(engine.jobs) == 1 + temperature


def test_sampled_alternatives_differ(embedded_server):
    body = {"input_prefix": "name = ", "input_suffix": "", "n_predict": 6, "temperature": 1.5}
    replies = embedded_server.http.post("/infill", json=body | {"n_cmpl": 3, "seed": 1}).json()
    assert len({reply["content"] for reply in replies}) == 3


def limited(parts, *, min_indent=0, seconds=float("inf")):
    """Each part takes a second."""
    deltas = [Delta(index=0, text=part) for part in parts]
    deltas.append(Delta(index=0, text="", finish_reason="stop"))
    limit = LineLimit(min_indent, seconds)
    return "".join(limit.let_through(delta, now) for now, delta in enumerate(deltas))


@pytest.mark.parametrize(("seconds", "num_parts"), [(0.001, 2), (2.5, 4), (4.5, 6), (60, 8)])
def test_the_time_limit_ends_the_text_at_the_end_of_a_line(seconds, num_parts):
    assert limited(SCRIPT, seconds=seconds) == "".join(SCRIPT[:num_parts])


@given(st.lists(st.integers(0, 18)))
def test_chunking_never_changes_where_the_indent_ends_it(cuts):
    text = "a \n\n\t\tb\n  c \n \n d\n"
    parts = [text[start:end] for start, end in itertools.pairwise([0, *sorted(cuts), None])]
    assert limited(parts, min_indent=2) == "a \n\n\t\tb\n  c"
    assert limited(parts) == text
