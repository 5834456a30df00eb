"""The one set of values from which the shards and both config files are made."""

from dataclasses import dataclass

from converter.architectures.base import Spec
from converter.checkpoint.tokenizer import TokenizerFiles
from converter.errors import ConversionError
from converter.manifest import BackendVersion
from converter.progress import say
from converter.targets.fastertransformer.layout import MODEL_NAME, ShardLayout

DTYPES = ("fp32", "fp16")

_ROTARY_BASE = 10_000
_HEAD_SIZES = {
    "old": (32, 64, 80, 96, 128, 160, 192, 224, 256),
    "new": (32, 48, 64, 80, 96, 128, 144, 160, 192, 224, 256),
}
_ARCHITECTURES = {"old": ("codegen", "gptj"), "new": ("codegen", "gptj", "gpt_neox")}


@dataclass(frozen=True, slots=True, kw_only=True)
class FtDeployment:
    """Cannot be built with values that the backend would crash on or compute wrongly."""

    spec: Spec
    backend_version: BackendVersion
    dtype: str  # the precision of the computation
    gpus: int
    pipeline_stages: int
    end_id: int
    tokenizer: str  # where the proxy finds it

    def __post_init__(self) -> None:
        spec, version = self.spec, self.backend_version
        backend = f"the {version} FasterTransformer backend"
        if spec.architecture not in _ARCHITECTURES[version]:
            raise ConversionError(
                f"{backend} cannot run {spec.architecture}: use --to transformers"
            )
        if spec.head_size not in _HEAD_SIZES[version]:
            raise ConversionError(f"{backend} has no kernel for heads of size {spec.head_size}")
        if spec.rotary_base != _ROTARY_BASE:
            raise ConversionError(f"{backend} has no rotary base but {_ROTARY_BASE}")
        _check_divides("--gpus", self.gpus, spec.heads, "attention heads")
        _check_divides("--gpus", self.gpus, spec.inner, "feed-forward units")
        _check_divides("--pipeline-stages", self.pipeline_stages, spec.layers, "layers")

    @property
    def weights_folder(self) -> str:
        return f"{MODEL_NAME}/1/{self.gpus}-gpu"

    @property
    def layout(self) -> ShardLayout:
        return ShardLayout(
            is_neox=self.spec.architecture == "gpt_neox",
            parallel_residual=self.spec.parallel_residual,
            layers=self.spec.layers,
            hidden=self.spec.hidden,
            inner=self.spec.inner,
            vocabulary=self.spec.vocabulary,
            ranks=self.gpus,
            # The old backend takes every file for fp32, and narrows it while loading.
            file_dtype="fp32" if self.backend_version == "old" else self.dtype,
        )


def default_dtype(spec: Spec, tokenizer: TokenizerFiles) -> str:
    # Two of the four CodeGen2 sizes differ from CodeGen only in their infill markers.
    if spec.architecture == "codegen" and (spec.interleave == 8 or "<mask_1>" in tokenizer.ids):
        say("CodeGen2 computes in fp32, as fp16 is unchecked on a GPU; --dtype fp16 overrides it")
        return "fp32"
    return "fp16"


def _check_divides(flag: str, parts: int, count: int, things: str) -> None:
    if parts < 1 or count % parts:
        choices = ", ".join(str(n) for n in range(1, min(count, 64) + 1) if count % n == 0)
        raise ConversionError(
            f"{flag} {parts} does not divide the model's {count} {things}: choose from {choices}"
        )
