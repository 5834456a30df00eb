"""Each family's layout, token for token, on a random model that has that family's markers."""

import re

import pytest

from converter.convert import convert_to_gguf
from copilot_proxy.catalogue import FAMILY_NAMES
from copilot_proxy.engines.embedded.engine import EmbeddedEngine
from copilot_proxy.errors import SetupError
from copilot_proxy.prompt.families import FAMILIES, choose_family
from tests.converter.checkpoints import build_checkpoint, small_tokenizer
from tests.scripted import ScriptedEngine, serving

STAR = "«<fim_prefix>»{p}«<fim_suffix>»{s}«<fim_middle>»"
QWEN = "«<|fim_prefix|>»{p}«<|fim_suffix|>»{s}«<|fim_middle|>»"
MELLUM = "«<fim_suffix>»{s}«<fim_prefix>»{p}«<fim_middle>»"
OTHER_FILE = "# b.py\n# y = 2\n\n"
IN_COMMENTS = OTHER_FILE + "# a.py\n{p}"

# By family: the layout, the layout with a path and another file, and a further end token.
LAYOUTS = {
    "codegen2": ("{p}«<mask_1>»{s}«<|endoftext|>»«<sep>»«<mask_1>»", None, "<eom>"),
    "santacoder": ("«<fim-prefix>»{p}«<fim-suffix>»{s}«<fim-middle>»", None, "<fim-pad>"),
    "starcoder": (
        STAR,
        STAR.replace("{p}", "«<filename>»a.py\n" + OTHER_FILE + "{p}"),
        "<fim_pad>",
    ),
    "starcoder2": (
        STAR,
        "«<repo_name>»me/shop«<file_sep>»b.py\ny = 2«<file_sep>»"
        + STAR.replace("{p}", "a.py\n{p}"),
        "<fim_pad>",
    ),
    "mellum": (MELLUM, "«<filename>»b.py\ny = 2\n«<filename>»a.py\n" + MELLUM, "<fim_pad>"),
    "qwen": (
        QWEN,
        "«<|repo_name|>»me/shop\n«<|file_sep|>»b.py\ny = 2\n«<|file_sep|>»a.py\n" + QWEN,
        "<|fim_pad|>",
    ),
    "codegemma": (
        QWEN,
        "«<|file_separator|>»b.py\ny = 2\n«<|file_separator|>»a.py\n" + QWEN,
        "<end_of_turn>",
    ),
    "deepseek": (
        "«<\uff5cfim▁begin\uff5c>»{p}«<\uff5cfim▁hole\uff5c>»{s}«<\uff5cfim▁end\uff5c>»",
        None,
        "<|EOT|>",
    ),
    "codellama": ("«▁<PRE>»{p}«▁<SUF>»{s}«▁<MID>»", None, "▁<EOT>"),
    "codestral": ("«[SUFFIX]»{s}«[PREFIX]»{p}", None, "</s>"),
    "plain": ("{p}", None, "<|endoftext|>"),
}
CONTEXT = ["Path: a.py\nCompare this snippet from b.py:\ny = 2"]


def test_every_family_has_a_case():
    assert LAYOUTS.keys() == FAMILIES.keys()


@pytest.mark.parametrize("family", LAYOUTS)
def test_layout_healing_and_end_tokens(family, tmp_path):
    bare, in_repository, end = LAYOUTS[family]
    in_repository = in_repository or bare.replace("{p}", IN_COMMENTS)
    markers = sorted({end, *re.findall("«(.*?)»", bare + in_repository)})
    tokenizer = small_tokenizer()
    tokenizer.add_special_tokens(markers)
    build_checkpoint(tmp_path / "checkpoint", tokenizer=tokenizer)
    gguf = convert_to_gguf(str(tmp_path / "checkpoint"), tmp_path / "gguf")
    engine = EmbeddedEngine(gguf, name=f"tiny-{family}", num_slots=1, num_threads=1)
    jobs, generate = [], engine.generate

    def recording(job):
        jobs.extend([] if job.is_background else [job])
        return generate(job)

    engine.generate = recording

    def expected(layout, prefix):
        text = layout.format(p=prefix, s="\nprint(x)\n")
        return tuple(tokenizer.encode(re.sub("[«»]", "", text)).ids)

    ask = {"prompt": "x = 1\nimport num", "suffix": "\nprint(x)\n", "max_tokens": 2}
    with serving(engine) as server:
        server.complete(raw=True, **ask)
        assert jobs[-1].prompt_ids == expected(bare, "x = 1\nimport num")

        server.complete(extra={"language": "python", "context": CONTEXT}, nwo="me/shop", **ask)
        # The cursor's line comes last, so that typing leaves the rest cached.
        seen = tokenizer.decode(list(jobs[-1].prompt_ids), skip_special_tokens=False)
        still = expected(in_repository + "import num", "x = 1\n")
        assert jobs[-1].prompt_ids == still[: len(jobs[-1].prompt_ids)]
        assert seen + jobs[-1].forced_start.decode() == tokenizer.decode(list(still), False)

        marker_ids = {tokenizer.token_to_id(marker) for marker in markers}
        for marker_id in marker_ids:
            [choice] = server.complete(raw=True, logit_bias={marker_id: 100}, **ask)["choices"]
            assert (choice["text"], choice["finish_reason"]) == ("", "stop")

        server.complete(raw=True, **ask)
        server.complete(raw=True, prompt="".join(markers), suffix="".join(markers), max_tokens=1)
        plain, typed = ([id_ for id_ in job.prompt_ids if id_ in marker_ids] for job in jobs[-2:])
        assert typed == plain


def test_a_family_can_be_named_if_the_model_has_its_markers():
    model = ScriptedEngine(markers=FAMILIES["starcoder"].infill_markers).model
    assert choose_family(model) is FAMILIES["starcoder"]
    assert choose_family(model, "mellum") is FAMILIES["mellum"]
    with pytest.raises(SetupError, match=re.escape("<|fim_prefix|>")):
        choose_family(model, "qwen")


def test_every_family_can_be_named_in_the_settings():
    assert tuple(FAMILIES) == FAMILY_NAMES
