"""Feeds damaged input to the trimmer, in every grammar, and to each parser of our own.

A finding is an error that the parser does not promise, or a second of processor time. The death of
tree-sitter's child process is counted, but is no finding. Linux only.
"""

import argparse
import io
import pickle
import random
import resource
import signal
import struct
import sys
import tempfile
import time
import traceback
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import NamedTuple

import tomllib

from benchmarks.oracle.corpus import CORPUS
from benchmarks.oracle.replay import replay
from converter.checkpoint.torch_pickle import read_torch_pickle
from converter.errors import ConversionError
from copilot_proxy.api.dialects.markers import read_markers
from copilot_proxy.config.envfile import read_env_file
from copilot_proxy.engines.tokenizers.gguf import read_gguf_tokenizer
from copilot_proxy.errors import InvalidRequest, SetupError
from copilot_proxy.languages import parser_process

CHECKOUT = Path(__file__).parents[1]
GRAMMARS = [*CORPUS["reported"], "toml", "tsx"]
MAX_SECONDS, MAX_GROWTH_BYTES, MAX_MEMORY_BYTES = 1.0, 500_000_000, 6_000_000_000
# Scanners keep their state in a kilobyte, and count in bytes.
_REPEATS = 2, 3, 40, 127, 255, 256, 257, 340, 510, *range(1015, 1026), 5000, 50_000
_MAX_INPUT = 200_000
_PIECES = [
    *b"""<< <<- <<~ <<< <<' %w( %q{ #{ ${ $( $$ @$" r#" R"( [=[ --[[ <a> </a> <a: <!--""".split(),
    *rb"""<![CDATA[ <?php ``` ~~~ /* */ // # \ \( " ' ` ''' ( ) [ ] { } < > A 1 : =""".split(),
    *b"| & * ! , ; . do end".split(),
    *(b"\n", b"\r", b" ", b"\t", b"\0", b"\xff", b"- ", b"> ", b"? ", b"1. ", b"\n ", b'"""'),
    "é\u2028😀".encode(),
]


class Target(NamedTuple):
    seeds: Sequence[bytes]
    read: Callable[[bytes], object]
    promised: tuple[type[Exception], ...] = ()


def mutate(seed: bytes, chance: random.Random) -> bytes:
    data = bytearray(seed)
    for _ in range(chance.choice([1, 1, 2, 4])):
        at = chance.randrange(len(data) + 1)
        near, piece = data[at : at + chance.choice([1, 1, 2, 8, 40])], chance.choice(_PIECES)
        match chance.randrange(6):
            case 0:
                del data[at : at + len(near)]
            case 1:
                data[at : at + 1] = chance.randbytes(1)
            case 2:
                data[at:at] = piece
            case 3:
                data[at:at] = near * chance.choice(_REPEATS)
            case 4:
                data[at:at] = piece + chance.choice(_PIECES) * chance.choice(_REPEATS)
            case _:
                data[at:at] = piece + b"A" * chance.choice(_REPEATS) + b"\n"
    return bytes(data[:_MAX_INPUT])


def suggest(language: str, data: bytes) -> None:
    """The input is a buffer with its cursor, and then what the model writes."""
    prefix, _, rest = data.decode(errors="replace").partition("▮")
    suffix, _, model_says = rest.partition("▶")
    replay(language, prefix, suffix, model_says[:600], may_replace=len(data) % 2 == 0)


def code_seeds() -> list[bytes]:
    cases = tomllib.loads((CHECKOUT / "tests/trim/hard_places.toml").read_text("utf-8"))["case"]
    return [f"{case['buffer']}▶{case['model_says']}".encode() for case in cases]


def gguf_seed() -> bytes:
    def text(value: str) -> bytes:
        return struct.pack("<Q", len(value)) + value.encode()

    def texts(*values: str) -> bytes:
        return struct.pack("<IIQ", 9, 8, len(values)) + b"".join(map(text, values))

    fields = {
        "model": struct.pack("<I", 8) + text("gpt2"),
        "pre": struct.pack("<I", 8) + text("qwen2"),
        "tokens": texts("a", "b", "ab", "<s>"),
        "merges": texts("a b"),
        "token_type": struct.pack("<IIQ4i", 9, 5, 4, 1, 1, 1, 3),
        "bos_token_id": struct.pack("<II", 4, 3),
    }
    body = b"".join(text(f"tokenizer.ggml.{key}") + value for key, value in fields.items())
    return b"GGUF" + struct.pack("<IQQ", 3, 0, len(fields)) + body


# As torch.save writes {"w": torch.zeros(2, 2)}.
PICKLE_SEED = (
    b"\x80\x02}q\x00X\x01\x00\x00\x00wq\x01ctorch._utils\n_rebuild_tensor_v2\nr\x02\x00\x00\x00(("
    b"X\x07\x00\x00\x00storagectorch\nFloatStorage\nX\x01\x00\x00\x000X\x03\x00\x00\x00cpuK\x04tQ"
    b"K\x00K\x02K\x02\x86K\x02K\x01\x86\x89ccollections\nOrderedDict\n)RtRs" + pickle.STOP
)


def as_checkpoint(pickled: bytes) -> bytes:
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("model/data.pkl", pickled)
        archive.writestr("model/data/0", bytes(16))
    return content.getvalue()


def targets(file: Path) -> dict[str, Target]:
    def saved(data: bytes) -> Path:
        file.write_bytes(data)
        return file

    def load_tensors(pickled: bytes) -> None:
        for tensor in read_torch_pickle(saved(as_checkpoint(pickled))).values():
            tensor.load()

    code = code_seeds()
    settings = b'A=1 # one\nexport B=\'x y\'\nC="${A:-z} $$ \\""\nD=~/$A$A\nA=$A$A\n'
    prompts = [
        b"<|repo_name|>r\n<|file_sep|>a.py\nx\n<|fim_prefix|>a<|fim_suffix|>b<|fim_middle|>",
        b"<PRE>\n# Language: Python (py) \n# File uri: file:///a.py (py) \na <SUF> b <MID>",
        b"[SUFFIX]b[PREFIX]a",
    ]
    return {
        ".env": Target([settings], lambda data: read_env_file(saved(data)), (SetupError,)),
        "gguf": Target([gguf_seed()], lambda data: read_gguf_tokenizer(saved(data)), (ValueError,)),
        "pickle": Target([PICKLE_SEED], load_tensors, (ConversionError,)),
        "markers": Target(
            prompts, lambda data: read_markers(data.decode(errors="replace")), (InvalidRequest,)
        ),
    } | {grammar: Target(code, partial(suggest, grammar)) for grammar in GRAMMARS}


class TooSlow(BaseException):
    pass


def outcomes(target: Target, chance: random.Random) -> Iterator[tuple[str, bytes]]:
    """Yield each input, after what came of it: "read", "refused", or a finding and its place."""
    for seed in target.seeds[:3]:
        target.read(seed)  # a seed that is refused would let no mutation get far
    while True:
        data, outcome, peak = mutate(chance.choice(target.seeds), chance), "read", _peak_bytes()
        try:
            signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
            try:
                target.read(data)
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        except target.promised:
            outcome = "refused"
        except BaseException as error:  # a panic in a Rust library is no Exception
            if isinstance(error, KeyboardInterrupt):
                raise
            frames = traceback.extract_tb(error.__traceback__)
            ours = [f for f in frames if f.filename.startswith(str(CHECKOUT)) and f.name != "_stop"]
            outcome = f"{type(error).__name__} in {Path(ours[-1].filename).name}:{ours[-1].lineno}"
        yield "memory" if _peak_bytes() - peak > MAX_GROWTH_BYTES else outcome, data


def _peak_bytes() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _stop(*_: object) -> None:
    raise TooSlow


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help="all by default")
    parser.add_argument("--inputs", type=int, default=500, help="for each target")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--findings", type=Path, help="save an input for each in this folder")
    options = parser.parse_args()

    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    signal.signal(signal.SIGPROF, _stop)
    parser_process.logger.addHandler(deaths := BufferingHandler(options.inputs + 1))
    has_findings = False
    with tempfile.TemporaryDirectory() as scratch:
        known = targets(Path(scratch, "input"))
        for name in options.targets or known:
            counts: Counter[str] = Counter()
            start, results = time.process_time(), outcomes(known[name], random.Random(options.seed))
            for outcome, data in islice(results, options.inputs):
                counts[outcome] += 1
                if options.findings and outcome not in ("read", "refused"):
                    (options.findings / f"{name} {outcome}").write_bytes(data)
            has_findings |= not counts.keys() <= {"read", "refused"}
            seconds, num_died = time.process_time() - start, len(deaths.buffer)
            print(f"{name}: {dict(counts)}, {num_died} parsers died, {seconds:.1f} s", flush=True)
            deaths.flush()
    sys.exit(has_findings)


if __name__ == "__main__":
    main()
