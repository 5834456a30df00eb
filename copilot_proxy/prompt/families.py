"""The prompt layout and the end tokens of each model family."""

import re
from dataclasses import dataclass

from copilot_proxy.engines.base import Model
from copilot_proxy.errors import SetupError

MARKER = re.compile(r"\[\[(.+?\]?)\]\]")


@dataclass(frozen=True, slots=True, kw_only=True)
class Family:
    """In a layout, [[...]] is a marker token and {...} is the user's text."""

    infill: str | None = None
    ends: tuple[str, ...] = ()  # these finish an infill, as does every marker of a layout
    # The repository layout. Whatever a family has no layout for is shown to it in comments.
    repo: str = ""
    other_file: str = ""
    named_infill: str = ""
    # For families that share their markers: a further token, or a word of the model's name.
    telltale: str | None = None
    name_holds: str = ""

    @property
    def infill_markers(self) -> list[str]:
        return MARKER.findall(self.infill or "")

    @property
    def repository_markers(self) -> list[str]:
        return MARKER.findall(self.repo + self.other_file + self.named_infill)


_STAR = "[[<fim_prefix>]]{prefix}[[<fim_suffix>]]{suffix}[[<fim_middle>]]"
_MELLUM = "[[<fim_suffix>]]{suffix}[[<fim_prefix>]]{prefix}[[<fim_middle>]]"
_QWEN = "[[<|fim_prefix|>]]{prefix}[[<|fim_suffix|>]]{suffix}[[<|fim_middle|>]]"
_DEEPSEEK = "[[<|fim▁begin|>]]{prefix}[[<|fim▁hole|>]]{suffix}[[<|fim▁end|>]]"
_WIDE_BAR = "\N{FULLWIDTH VERTICAL LINE}"

# The first row that fits a model is its family.
FAMILIES = {
    "codegen2": Family(
        infill="{prefix}[[<mask_1>]]{suffix}[[<|endoftext|>]][[<sep>]][[<mask_1>]]",
        ends=("<eom>", *(f"<mask_{number}>" for number in range(2, 1000))),
    ),
    "mellum": Family(
        infill=_MELLUM,
        ends=("<|endoftext|>", "<fim_pad>"),
        other_file="[[<filename>]]{path}\n{text}\n",
        named_infill="[[<filename>]]{path}\n" + _MELLUM,
        name_holds="mellum",
    ),
    "starcoder2": Family(
        infill=_STAR,
        ends=("<|endoftext|>", "<fim_pad>"),
        repo="[[<repo_name>]]{repo}",
        other_file="[[<file_sep>]]{path}\n{text}",
        named_infill="[[<file_sep>]]" + _STAR.replace("{prefix}", "{path}\n{prefix}"),
        telltale="<file_sep>",
    ),
    "starcoder": Family(
        infill=_STAR,
        ends=("<|endoftext|>", "<fim_pad>"),
        named_infill=_STAR.replace("{prefix}", "[[<filename>]]{path}\n{prefix}"),
    ),
    "santacoder": Family(infill=_STAR.replace("fim_", "fim-"), ends=("<|endoftext|>", "<fim-pad>")),
    "codegemma": Family(
        infill=_QWEN,
        ends=("<eos>", "<end_of_turn>"),
        other_file="[[<|file_separator|>]]{path}\n{text}\n",
        named_infill="[[<|file_separator|>]]{path}\n" + _QWEN,
        telltale="<|file_separator|>",
    ),
    "qwen": Family(
        infill=_QWEN,
        ends=("<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|fim_pad|>"),
        repo="[[<|repo_name|>]]{repo}\n",
        other_file="[[<|file_sep|>]]{path}\n{text}\n",
        named_infill="[[<|file_sep|>]]{path}\n" + _QWEN,
    ),
    "deepseek": Family(
        infill=_DEEPSEEK.replace("|", _WIDE_BAR),
        ends=(f"<{_WIDE_BAR}end▁of▁sentence{_WIDE_BAR}>", "<|EOT|>"),
    ),
    "codellama": Family(
        infill="[[▁<PRE>]]{prefix}[[▁<SUF>]]{suffix}[[▁<MID>]]", ends=("▁<EOT>", "</s>")
    ),
    "codestral": Family(infill="[[[SUFFIX]]]{suffix}[[[PREFIX]]]{prefix}", ends=("</s>",)),
    "plain": Family(),
}


def choose_family(model: Model, name: str | None = None) -> Family:
    """Return the named family, or else the one that the model's vocabulary and name point to."""
    markers = model.tokenizer.markers
    if name is None:
        return next(
            family
            for family in FAMILIES.values()
            if all(marker in markers for marker in family.infill_markers)
            and (family.telltale is None or family.telltale in markers)
            and family.name_holds in model.name.lower()
        )
    if missing := [marker for marker in FAMILIES[name].infill_markers if marker not in markers]:
        raise SetupError(f"--family {name} needs the token {missing[0]}, which this model lacks.")
    return FAMILIES[name]
