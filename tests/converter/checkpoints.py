"""Seeded random checkpoints of the real architectures, and transformers' answers for them.

PyTorch takes seconds to import, so that waits until a test makes a model.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers

from converter import hub
from tests.quick import too_slow_for_quick

KINDS = ("codegen", "codegen2", "gptj", "gpt_neox", "gpt_neox_sequential")
END_OF_TEXT = "<|endoftext|>"
WHITESPACE_TOKENS = [" " * n for n in range(31, 1, -1)] + ["\t" * n for n in range(9, 1, -1)]

_HEADS, _HIDDEN, _LAYERS, _CONTEXT = 8, 256, 2, 512
_CORPUS = "def area(width, height):\n    return width * height\n\nimport numpy as np\nprint(1234)\n"


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    model: Any
    tokenizer: Tokenizer

    @property
    def end_id(self):
        return self.tokenizer.token_to_id(END_OF_TEXT)

    def logits(self, token_ids):
        import torch

        with torch.no_grad():
            return self.model(torch.tensor([list(token_ids)])).logits[0].numpy()

    def greedy(self, token_ids, count):
        """The next `count` ids, not stopping at the end token."""
        ids = list(token_ids)
        for _ in range(count):
            ids.append(int(self.logits(ids)[-1].argmax()))
        return ids[len(token_ids) :]


def build_checkpoint(folder, kind="codegen", *, tokenizer=None, seed=0, **config):
    """Save a two-layer, eight-head model. `kind` is one of KINDS, or "llama".

    The tokenizer is a small one of CodeGen's design unless `codegen_tokenizer()` is passed.
    """
    too_slow_for_quick("models")
    import transformers

    tokenizer = tokenizer or small_tokenizer(infill=kind == "codegen2")
    rows = -(-tokenizer.get_vocab_size() // 1024) * 1024  # padded, as in the real models
    model = transformers.AutoModelForCausalLM.from_config(_config(kind, rows, config)).eval()
    _randomise(model, seed)
    model.save_pretrained(folder)
    tokenizer.save(str(Path(folder, "tokenizer.json")))
    Path(folder, "tokenizer_config.json").write_text(json.dumps({"eos_token": END_OF_TEXT}))
    if kind == "codegen2":
        # CodeGen2-1B's own code differs from transformers' in this number, its config in this key.
        for block in model.transformer.h:
            assert block.attn.mp_num == 4
            block.attn.mp_num = 8
        edit_config(folder, head_dim=_HIDDEN // _HEADS)
    return Checkpoint(Path(folder), model, tokenizer)


def resave_as_released(checkpoint, shards=1):
    """Turn the folder into what 2022 published: pickles with buffers, and a wrong end id."""
    import torch

    state = checkpoint.model.state_dict()
    mask = torch.tril(torch.ones(1, 1, _CONTEXT, _CONTEXT, dtype=torch.uint8))
    for layer in range(_LAYERS):
        if checkpoint.model.config.model_type == "gpt_neox":
            attention = f"gpt_neox.layers.{layer}.attention"
            state[f"{attention}.rotary_emb.inv_freq"] = torch.ones(4)
        else:
            attention = f"transformer.h.{layer}.attn"
            state[f"{attention}.causal_mask"] = mask
        state[f"{attention}.bias"] = mask.bool()
        state[f"{attention}.masked_bias"] = torch.tensor(-1e9)
    save_pickles(checkpoint.folder, state, shards)
    edit_config(checkpoint.folder, bos_token_id=1, eos_token_id=2)


def save_pickles(folder, state, shards=1):
    import torch

    (folder / "model.safetensors").unlink(missing_ok=True)
    if shards == 1:
        torch.save(state, folder / "pytorch_model.bin")
        return
    files = {
        name: f"pytorch_model-{index % shards + 1:05}-of-{shards:05}.bin"
        for index, name in enumerate(state)
    }
    for file in set(files.values()):
        torch.save({name: state[name] for name in state if files[name] == file}, folder / file)
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": files}))


def edit_config(folder, **changes):
    path = Path(folder, "config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def small_tokenizer(infill=False):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=290, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([_CORPUS], trainer)
    tokenizer.add_special_tokens([END_OF_TEXT])
    tokenizer.add_tokens(WHITESPACE_TOKENS + (["<sep>", "<eom>", "<mask_1>"] if infill else []))
    return tokenizer


def codegen_tokenizer():
    """CodeGen's real one: GPT-2's, from the hub, and then runs of spaces and tabs."""
    too_slow_for_quick("models")
    tokenizer = Tokenizer.from_file(str(hub.download("openai-community/gpt2", "tokenizer.json")))
    tokenizer.add_tokens([AddedToken(run, normalized=True) for run in WHITESPACE_TOKENS])
    return tokenizer


def _config(kind, rows, overrides):
    import transformers

    common = {"vocab_size": rows, "bos_token_id": 0, "eos_token_id": 0}
    if kind in ("codegen", "codegen2", "gptj"):
        sizes = {"n_embd": _HIDDEN, "n_head": _HEADS, "n_layer": _LAYERS, "n_positions": _CONTEXT}
        config = transformers.GPTJConfig if kind == "gptj" else transformers.CodeGenConfig
        return config(**common | sizes | {"rotary_dim": 16} | overrides)
    sizes = {
        "hidden_size": _HIDDEN,
        "intermediate_size": 3 * _HIDDEN,
        "num_attention_heads": _HEADS,
        "num_hidden_layers": _LAYERS,
        "max_position_embeddings": _CONTEXT,
    }
    if kind == "llama":
        return transformers.LlamaConfig(**common | sizes | {"num_key_value_heads": 2} | overrides)
    neox = {"hidden_act": "gelu_fast", "use_parallel_residual": kind == "gpt_neox"}
    return transformers.GPTNeoXConfig(**common | sizes | neox | overrides)


def _randomise(model, seed):
    """transformers starts biases at zero and attention nearly uniform, which would hide faults."""
    import torch

    generator = torch.Generator().manual_seed(seed)
    embedding = model.get_input_embeddings().weight
    for name, parameter in sorted(model.named_parameters()):
        values = parameter.detach().normal_(generator=generator)
        if parameter.ndim == 1:
            values.mul_(0.2).add_(1 if name.endswith("weight") else 0)
        elif parameter is not embedding:
            values.mul_(1.5 / parameter.shape[1] ** 0.5)
