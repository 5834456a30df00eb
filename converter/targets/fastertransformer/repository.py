"""Plans every file of the repository: the shards, the two configs and the tokenizer."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from converter.architectures.base import Weights
from converter.checkpoint.tensor import Array
from converter.checkpoint.tokenizer import TokenizerFiles
from converter.output import Block, OutputFile
from converter.targets.encoding import encode
from converter.targets.fastertransformer.configs import config_ini, config_pbtxt
from converter.targets.fastertransformer.deployment import FtDeployment
from converter.targets.fastertransformer.layout import CONFIG_NAME, MODEL_NAME, Shard, shards

# Triton would take a folder at the top for another model.
TOKENIZER_FOLDER = f"{MODEL_NAME}/tokenizer"


def plan(deployment: FtDeployment, weights: Weights, tokenizer: TokenizerFiles) -> list[OutputFile]:
    folder, layout = deployment.weights_folder, deployment.layout

    def blocks(shard: Shard) -> Iterator[Block]:
        origin = weights[shard.sources[0]].origin
        return encode(_share(shard, layout.ranks, weights), layout.file_dtype, origin)

    return [
        OutputFile.of_text(CONFIG_NAME, config_pbtxt(deployment)),
        OutputFile.of_text(f"{folder}/config.ini", config_ini(deployment)),
        *tokenizer.copies_in(TOKENIZER_FOLDER),
        *(OutputFile(f"{folder}/{s.name}", s.size, partial(blocks, s)) for s in shards(layout)),
    ]


def _share(shard: Shard, ranks: int, weights: Weights) -> Array:
    arrays = (weights[name].load() for name in shard.sources)
    if shard.cut is None:
        return next(arrays)
    if shard.cut == "sum":
        return np.asarray(np.sum([array.astype(np.float32) for array in arrays], axis=0) / ranks)
    axis = 0 if shard.cut == "rows" else 1
    parts = [np.split(array, ranks, axis)[shard.rank] for array in arrays]
    # FasterTransformer multiplies by [in, out] matrices, with q, k and v side by side.
    return (np.concatenate(parts) if len(parts) > 1 else parts[0]).T
