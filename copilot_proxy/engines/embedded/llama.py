"""The only module that touches llama.cpp's C API."""

import atexit
import ctypes
import os
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from copilot_proxy.engines.embedded.sampling import Logits
from copilot_proxy.engines.embedded.threads import brief_spinning
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.errors import EngineFailure, SetupError

with brief_spinning():
    import llama_cpp as c

State = NDArray[np.uint8]  # one slot's cache, outside the context

_LOG_LEVEL_ERROR = 4
_ABORTED = 2
_MARKER = c.LLAMA_TOKEN_ATTR_CONTROL | c.LLAMA_TOKEN_ATTR_USER_DEFINED
# Older Code Llama files type these as plain text. llama.cpp mends the first three only in some,
# and looks for the last with an underscore.
_CODE_LLAMA_END = "▁<EOT>"
_UNTYPED_MARKERS = "▁<PRE>", "▁<SUF>", "▁<MID>", _CODE_LLAMA_END
_recent_errors: deque[str] = deque(maxlen=8)


def _keep_errors(level: int, text: bytes, _: object) -> None:
    if level == _LOG_LEVEL_ERROR:
        _recent_errors.append(text.decode(errors="replace").strip().partition(": ")[2])


def _take_error() -> str:
    """Returns the first error that llama.cpp logged since the last call; later ones repeat it."""
    cause = next(filter(None, _recent_errors), "llama.cpp gave no reason")
    _recent_errors.clear()
    return cause


_log_callback = c.llama_log_callback(_keep_errors)
c.llama_log_set(_log_callback, ctypes.c_void_p())
c.llama_backend_init()


def has_gpu() -> bool:
    return bool(c.llama_supports_gpu_offload())


class LlamaModel:
    """The weights and vocabulary of one GGUF file."""

    def __init__(
        self, path: Path, *, use_gpu: bool, vocabulary_only: bool = False, is_mapped: bool = False
    ) -> None:
        """With `is_mapped`, changes to the file reach the weights, and truncating it is fatal."""
        params = c.llama_model_default_params()
        if not hasattr(params, "load_mode"):  # the older bindings of a machine with no compiler
            params.use_mmap = is_mapped
        elif not is_mapped:
            params.load_mode, params.lazy_mode = c.LLAMA_LOAD_MODE_NONE, c.LLAMA_LAZY_MODE_OFF
        params.vocab_only = vocabulary_only
        params.n_gpu_layers = -1 if use_gpu else 0
        if not use_gpu:
            # An empty device list: with none given, a GPU build still reads prompts on the GPU.
            self._no_devices = (ctypes.c_void_p * 1)()
            params.devices = ctypes.addressof(self._no_devices)
        handle = c.llama_model_load_from_file(os.fsencode(path), params)
        if not handle:
            raise SetupError(_take_error())
        self.handle, self.use_gpu = handle, use_gpu
        if use_gpu:
            atexit.register(self.close)  # Metal's backend aborts at exit if a buffer is left
        if c.llama_model_has_encoder(handle) or self._property("attention.causal") == "false":
            raise SetupError("it is not a model that continues text")
        vocab = c.llama_model_get_vocab(handle)
        if not vocab or c.llama_vocab_type(vocab) == c.LLAMA_VOCAB_TYPE_NONE:
            raise SetupError("it has no tokenizer")
        self._vocab = vocab
        self.vocab_size: int = c.llama_vocab_n_tokens(vocab)
        self.trained_context: int = c.llama_model_n_ctx_train(handle)
        self.num_bytes: int = c.llama_model_size(handle)
        self.sliding_window: int = c.llama_model_n_swa(handle)  # 0 if every layer sees every token
        # Some or all of its layers sum up the text in one state, which cannot be cut back.
        self.is_recurrent = c.llama_model_is_recurrent(handle) or c.llama_model_is_hybrid(handle)

    @property
    def kv_bytes_per_token(self) -> int:
        """The cache's size at fp16; an estimate for models whose layers differ."""
        head_size = c.llama_model_n_embd(self.handle) // max(1, c.llama_model_n_head(self.handle))
        width = sum(
            int(self._property(f"attention.{part}_length") or head_size)
            for part in ("key", "value")
        )
        num_heads = c.llama_model_n_layer(self.handle) * c.llama_model_n_head_kv(self.handle)
        return int(2 * width * num_heads)

    def metadata(self, key: str) -> str:
        value = ctypes.create_string_buffer(256)
        c.llama_model_meta_val_str(self.handle, key.encode(), value, len(value))
        return value.value.decode(errors="replace")

    def tokenize(self, text: str, capacity: int | None = None) -> list[int]:
        data = text.encode()
        ids = (c.llama_token * (capacity or len(data) + 1))()
        count = c.llama_tokenize(self._vocab, data, len(data), ids, len(ids), False, False)
        return list(ids[:count]) if count >= 0 else self.tokenize(text, -count)

    def read_tokenizer(self) -> Tokenizer:
        vocab, ids = self._vocab, range(self.vocab_size)
        begin_id = c.llama_vocab_bos(vocab)
        spellings = [c.llama_vocab_get_text(vocab, id_).decode(errors="replace") for id_ in ids]
        return Tokenizer(
            encode_plain=self.tokenize,
            pieces=[b"" if spellings[id_] in _UNTYPED_MARKERS else self._piece(id_) for id_ in ids],
            markers={
                spelling: id_
                for id_, spelling in enumerate(spellings)
                if c.llama_vocab_get_attr(vocab, id_) & _MARKER or spelling in _UNTYPED_MARKERS
            },
            start_ids=(begin_id,) if c.llama_vocab_get_add_bos(vocab) and begin_id in ids else (),
            end_ids=frozenset(
                id_
                for id_, spelling in enumerate(spellings)
                if c.llama_vocab_is_eog(vocab, id_) or spelling == _CODE_LLAMA_END
            ),
        )

    def close(self) -> None:
        atexit.unregister(self.close)
        c.llama_model_free(self.handle)

    def _property(self, name: str) -> str:
        return self.metadata(f"{self.metadata('general.architecture')}.{name}")

    def _piece(self, token_id: int, capacity: int = 32) -> bytes:
        piece = ctypes.create_string_buffer(capacity)
        count = c.llama_token_to_piece(self._vocab, token_id, piece, capacity, 0, False)
        return piece.raw[:count] if count >= 0 else self._piece(token_id, -count)


@dataclass(frozen=True, slots=True)
class Span:
    """Tokens to append to one slot, and how many of the last ones need logits."""

    slot: int
    position: int
    token_ids: Sequence[int]
    num_logits: int


class Aborted(Exception):
    """A forward pass was aborted. The caller must drop what it added to the caches."""


class LlamaContext:
    """Holds a KV cache for each slot and runs forward passes. Only `abort` is thread-safe."""

    def __init__(
        self,
        model: LlamaModel,
        *,
        context_length: int,
        num_slots: int,
        batch_size: int,
        num_threads: int,
    ) -> None:
        params = c.llama_context_default_params()
        params.n_ctx = context_length * num_slots
        params.n_seq_max = num_slots
        params.n_batch = params.n_ubatch = batch_size
        params.n_threads = params.n_threads_batch = num_threads
        params.kv_unified = False  # a shared cache makes each slot pay for the others' length
        params.swa_full = True  # a sliding-window cache cannot be cut back to a prefix
        params.no_perf = True
        # llama.cpp asks after each of a pass's thousand steps whether to go on. A Python callback
        # would wait for the GIL each time, so it is given strlen and a string of 0 or 1 bytes.
        self._abort_flag = ctypes.create_string_buffer(2)
        strlen = ctypes.CDLL("msvcrt" if os.name == "nt" else None).strlen
        params.abort_callback = ctypes.cast(strlen, type(params.abort_callback))
        params.abort_callback_data = ctypes.addressof(self._abort_flag)
        handle = c.llama_init_from_model(model.handle, params)
        if not handle:
            raise SetupError(_take_error())
        memory = c.llama_get_memory(handle)
        if not memory:
            raise SetupError("it is not a model that continues text")
        self._handle, self._memory = handle, memory
        self._vocab_size = model.vocab_size
        self.is_recurrent, self._sliding_window = model.is_recurrent, model.sliding_window
        self._batch = c.llama_batch_init(batch_size, 0, 1)
        if model.use_gpu:
            atexit.register(self.close)

    def decode(self, spans: Sequence[Span]) -> list[list[Logits]]:
        """Runs one batch. Returns each span's logits, which are valid until the next call."""
        batch, size = self._batch, 0
        rows: dict[int, range] = {}
        # Only slots with consecutive ids, in order, share a forward pass.
        for span in sorted(spans, key=lambda span: span.slot):
            end = size + len(span.token_ids)
            rows[span.slot] = range(end - span.num_logits, end)
            for offset, token_id in enumerate(span.token_ids):
                batch.token[size] = token_id
                batch.pos[size] = span.position + offset
                batch.n_seq_id[size] = 1
                batch.seq_id[size][0] = span.slot
                batch.logits[size] = size in rows[span.slot]
                size += 1
        batch.n_tokens = size
        status = c.llama_decode(self._handle, batch)
        if status == _ABORTED:
            _take_error()
            raise Aborted
        if status != 0:
            raise EngineFailure(f"llama.cpp could not run the model: {_take_error()}")
        return [[self._logits(row) for row in rows[span.slot]] for span in spans]

    def set_threads(self, count: int) -> None:
        c.llama_set_n_threads(self._handle, count, count)

    def abort(self, is_wanted: bool) -> None:
        """Sets or clears the flag that ends a pass on the CPU within about a millisecond."""
        # Recurrent states are changed and moved in place, so half a pass would spoil every slot's.
        self._abort_flag.value = b"!" * (is_wanted and not self.is_recurrent)

    def truncate(self, slot: int, length: int) -> bool:
        """Keeps a slot's first tokens. Returns False if the model cannot resume from there."""
        if c.llama_memory_seq_pos_max(self._memory, slot) < length:
            return True
        # Of a sliding window's layers only the last window is saved, so a restored cache may lack
        # what an earlier token attends to.
        oldest_needed = max(0, length + 1 - self._sliding_window)
        if length and c.llama_memory_seq_pos_min(self._memory, slot) > oldest_needed:
            return False
        return bool(c.llama_memory_seq_rm(self._memory, slot, length, -1))

    def save(self, slot: int, *, is_checkpoint: bool = False) -> State:
        """Returns the slot's cache, or as a checkpoint only the part that cannot be truncated.

        Copies use this too, as llama_memory_seq_cp copies a whole buffer however little is used.
        """
        flags = c.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY * is_checkpoint
        state = np.empty(c.llama_state_seq_get_size_ext(self._handle, slot, flags), np.uint8)
        data = (ctypes.c_uint8 * state.size).from_buffer(state.data)
        return state[: c.llama_state_seq_get_data_ext(self._handle, data, state.size, slot, flags)]

    def restore(self, slot: int, state: State) -> None:
        self._load(slot, state, 0)

    def rewind(self, slot: int, length: int, checkpoint: State) -> None:
        """Rewinds the slot to a checkpoint that was saved when it held `length` tokens."""
        self._load(slot, checkpoint, c.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY)
        c.llama_memory_seq_rm(self._memory, slot, length, -1)

    def close(self) -> None:
        atexit.unregister(self.close)
        c.llama_batch_free(self._batch)
        c.llama_free(self._handle)

    def _load(self, slot: int, state: State, flags: int) -> None:
        data = (ctypes.c_uint8 * state.size).from_buffer(state.data)
        if c.llama_state_seq_set_data_ext(self._handle, data, state.size, slot, flags) < state.size:
            raise EngineFailure(f"llama.cpp could not copy a cache: {_take_error()}")

    def _logits(self, row: int) -> Logits:
        logits = c.llama_get_logits_ith(self._handle, row)
        if not logits:
            raise EngineFailure(f"llama.cpp gave no logits: {_take_error()}")
        return np.ctypeslib.as_array(logits, (self._vocab_size,))
