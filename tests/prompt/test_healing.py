import inspect
import random
from dataclasses import replace

import pytest

from benchmarks.vocabularies import VOCABULARIES, random_model
from copilot_proxy.engines.base import Score, Token
from copilot_proxy.engines.embedded.llama import LlamaModel
from copilot_proxy.prompt.healing import num_to_back_up
from tests.quick import too_slow_for_quick
from tests.scripted import ScriptedEngine, serving
from tests.servers import running_server

WORDS = [b" pyplot", b"\n  x"]
OTHER_CODE = """
func (s *Server) Close() error {\n\tif s.done != nil {\n\t\treturn s.err\n\t}\n}
const total = items.map((item) => item.price * 1234567).reduce(add, 0); // it's done
std::vector<std::pair<int, Größe>> *max_item = &values[i]->next;
"""


@pytest.fixture(scope="module")
def tokenizer_of():
    too_slow_for_quick("real vocabularies")
    return lambda name: LlamaModel(random_model(name), use_gpu=False).read_tokenizer()


def backed_over(tokenizer, text):
    ids = tokenizer.encode(text)
    return tokenizer.decode(ids[len(ids) - num_to_back_up(ids, tokenizer) :]).decode()


@pytest.mark.parametrize(
    ("text", "typed"),
    [
        ("import matplotlib.pyp", "pyp"),
        ("x = isinsta", " isinsta"),
        ("if x:\n    ", "\n    "),
        ("if x:\n    r", " r"),
        ("x = 1\n", "\n"),
        ("x = ", " "),
        ("print(f(x))", "))"),
        ("x = 12", ""),
        ("", ""),
    ],
)
def test_what_further_typing_could_change_is_backed_over(smollm2_tokenizer, text, typed):
    assert backed_over(smollm2_tokenizer, text) == typed


def test_qwens_words_take_the_mark_before_them(tokenizer_of):
    qwen = tokenizer_of("qwen2")
    texts = "self.ite", "len(ite", "max_ite", "self."
    assert [backed_over(qwen, text) for text in texts] == [".ite", "(ite", "_ite", "."]


@pytest.mark.parametrize("vocabulary", VOCABULARIES)
def test_what_stays_is_what_the_finished_text_begins_with(tokenizer_of, vocabulary):
    tokenizer, chance = tokenizer_of(vocabulary), random.Random(0)
    lines = (inspect.getsource(random.Random) + OTHER_CODE * 20).splitlines(keepends=True)
    faults, counts = [], []
    for _ in range(600):
        first = chance.randrange(len(lines) - 3)
        text = "x\n" + "".join(lines[first : first + 3])
        cursor = chance.randrange(2, len(text))
        ids = tokenizer.encode(text[:cursor])
        counts.append(num_to_back_up(ids, tokenizer))
        kept = ids[: len(ids) - counts[-1]]
        if tokenizer.encode(text)[: len(kept)] != kept:
            faults.append(text[:cursor][-30:] + "▮" + text[cursor:][:10])
    assert faults == []
    assert sum(counts) / len(counts) < 1.7


def test_a_healed_token_is_scored_given_the_typed_letters(smollm2_gguf):
    # Scores that counts were mixed into are not the model's, and are not reported.
    with running_server("--model", smollm2_gguf, "--context", 256, "--without", "counts") as server:
        reply = server.complete(prompt="x = isinsta", extra={}, logprobs=0, min_confidence=0)
    scores = reply["choices"][0]["logprobs"]
    assert (scores["tokens"][0], list(scores["top_logprobs"][0])) == ("nce", ["nce"])
    assert scores["token_logprobs"][0] > -0.1


@pytest.mark.parametrize(("logprob", "text", "seen"), [(-0.5, "test!", "x"), (-9, "!", "x py")])
def test_an_engine_that_had_to_force_its_spelling_is_asked_again_as_typed(logprob, text, seen):
    engine = ScriptedEngine("!", words=WORDS)
    generate = engine.generate

    async def spelling(job):
        if job.forced_start:
            yield Token(b" p", None, Score(-0.1))
            yield Token(b"ytest", None, Score(logprob))
        async for event in generate(replace(job, forced_start=b"")):
            yield event

    engine.generate = spelling
    with serving(engine) as server:
        assert server.text(prompt="x py") == text
    assert engine.prompt_seen() == seen


@pytest.mark.parametrize("line", ["def add(a, b):", "fn square(n: i64) -> i64 {"])
def test_an_indent_is_not_doubled(embedded_server, line):
    assert embedded_server.text(prompt=f"{line}\n    ", suffix="\n")[0].isalpha()


def test_typed_text_is_no_stop_and_costs_nothing():
    engine = ScriptedEngine("a", "b", "c", words=WORDS)
    with serving(engine) as server:
        reply = server.complete(prompt="x\n  ", stop="\n", max_tokens=2)
    assert (engine.prompt_seen(), engine.jobs[0].forced_start) == ("x", b"\n  ")
    assert (reply["choices"][0]["text"], engine.jobs[0].stops) == ("ab", ())
    assert (reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]) == (4, 2)


@pytest.mark.parametrize(
    "option", [{"raw": True}, {"echo": True}, {"logprobs": 0}, {"prompt": list(b"x py")}]
)
def test_some_requests_get_the_model_untouched(option):
    engine = ScriptedEngine("a)\r\n", "b", words=WORDS)
    with serving(engine) as server:
        assert server.text(**{"prompt": "x py", "suffix": ""} | option).endswith("a)\r\nb")
    assert (engine.prompt_seen(), engine.jobs[0].forced_start) == ("x py", b"")


def test_an_unconstrained_engine_that_agrees_is_kept_to_its_limit():
    engine = ScriptedEngine(" p", "yplot", " as", " plt", words=WORDS, forced_start=False)
    with serving(engine) as server:
        [choice] = server.complete(prompt="x py", max_tokens=2)["choices"]
    assert (choice["text"], choice["finish_reason"]) == ("plot as", "length")
    assert (len(engine.jobs), engine.prompt_seen()) == (1, "x")


@pytest.mark.parametrize("script", [[" p", "d"], [" p"]])
def test_one_that_disagrees_or_ends_is_asked_again_as_typed(script):
    engine = ScriptedEngine(*script, words=WORDS, forced_start=False)
    with serving(engine) as server:
        assert server.text(prompt="x py") == "".join(script)
    first, second = engine.jobs
    assert second == replace(first, prompt_ids=tuple(b"x py"), max_new_tokens=24)


def test_an_editors_logprobs_of_zero_leave_healing_and_trimming_on():
    engine = ScriptedEngine("plot", ")", ";", words=WORDS)
    with serving(engine) as server:
        assert server.text(prompt="f(x, py", suffix=")", extra={}, logprobs=0) == "plot"
    assert engine.jobs[0].forced_start == b" py"
