"""Its older GGUF files type the infill markers as plain text."""

import pytest

from copilot_proxy.engines.embedded.engine import EmbeddedEngine
from tests.engines.embedded.architectures import write_model
from tests.quick import too_slow_for_quick
from tests.scripted import serving

NAMED = {"prefix_token_id": "▁<PRE>", "suffix_token_id": "▁<SUF>", "middle_token_id": "▁<MID>"}
WORDS = [*NAMED.values(), "▁<EOT>"]


@pytest.mark.parametrize("named", [{}, NAMED], ids=["unnamed", "named"])
def test_the_end_token_ends_an_infill_and_is_no_text(tmp_path, named):
    too_slow_for_quick("models")
    path = write_model(tmp_path / "model.gguf", "plain", words=WORDS, **named)
    engine = EmbeddedEngine(path, name="codellama", num_threads=1)
    tokenizer = engine.model.tokenizer
    ends_at_once = {"logit_bias": {len(tokenizer.pieces) - 1: 100}, "min_confidence": 0}
    with serving(engine) as server:
        for ask in {"suffix": "\n"}, {"raw": True}:
            [choice] = server.complete(prompt="x = 1", **ask, **ends_at_once)["choices"]
            assert (choice["text"], choice["finish_reason"]) == ("", "stop")
    assert tokenizer.decode([tokenizer.markers[word] for word in WORDS]) == b""
