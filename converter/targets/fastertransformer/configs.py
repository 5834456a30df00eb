"""`config.pbtxt` for Triton and `config.ini` for FasterTransformer."""

from converter.targets.fastertransformer.deployment import FtDeployment
from converter.targets.fastertransformer.layout import MODEL_NAME
from converter.targets.pbtxt import format_parameters

_MOUNT_POINT = "/model"
_MAX_BATCH_SIZE = 1024

_SCALAR = "dims: [ 1 ] reshape { shape: [ ] }"
_OPTIONAL_SCALAR = f"{_SCALAR} optional: true"
_WORD_LIST = "dims: [ 2, -1 ] optional: true"
_INPUTS = {
    "input_ids": ("UINT32", "dims: [ -1 ]"),
    "input_lengths": ("UINT32", _SCALAR),
    "request_output_len": ("UINT32", "dims: [ -1 ]"),
    "start_id": ("UINT32", _OPTIONAL_SCALAR),
    "end_id": ("UINT32", _OPTIONAL_SCALAR),
    "runtime_top_k": ("UINT32", _OPTIONAL_SCALAR),
    "runtime_top_p": ("FP32", _OPTIONAL_SCALAR),
    "temperature": ("FP32", _OPTIONAL_SCALAR),
    "repetition_penalty": ("FP32", _OPTIONAL_SCALAR),
    "is_return_log_probs": ("BOOL", _OPTIONAL_SCALAR),
    "beam_width": ("UINT32", _OPTIONAL_SCALAR),
    "beam_search_diversity_rate": ("FP32", _OPTIONAL_SCALAR),
    "len_penalty": ("FP32", _OPTIONAL_SCALAR),
    "stop_words_list": ("INT32", _WORD_LIST),
    "bad_words_list": ("INT32", _WORD_LIST),
}
_OUTPUTS = {
    "output_ids": ("UINT32", "dims: [ -1, -1 ]"),
    "sequence_length": ("UINT32", "dims: [ -1 ]"),
    "cum_log_probs": ("FP32", "dims: [ -1 ]"),
    "output_log_probs": ("FP32", "dims: [ -1, -1 ]"),
}


def config_ini(deployment: FtDeployment) -> str:
    layout = deployment.layout
    values = _model_values(deployment) | {
        "num_layer": layout.layers,
        "weight_data_type": layout.file_dtype,
    }
    if layout.is_neox:
        values["use_gptj_residual"] = int(layout.parallel_residual)
    section = "gptneox" if layout.is_neox else "gptj"
    return f"[{section}]\n" + "".join(f"{key} = {value}\n" for key, value in values.items())


def config_pbtxt(deployment: FtDeployment) -> str:
    is_old, is_neox = deployment.backend_version == "old", deployment.layout.is_neox
    # The new backend takes the model's shape from config.ini, but the proxy can read only this.
    parameters = _model_values(deployment) | {
        "decoder_layers": deployment.spec.layers,
        "model_type": "GPT-NeoX" if is_neox else "GPT-J",
        "model_checkpoint_path": f"{_MOUNT_POINT}/{deployment.weights_folder}",
        "pipeline_para_size": deployment.pipeline_stages,
        "enable_custom_all_reduce": 0,
        "tokenizer": deployment.tokenizer,
    }
    if is_old:
        parameters["is_half"] = int(deployment.dtype == "fp16")
    else:
        parameters["data_type"] = deployment.dtype
    seed = {"random_seed": ("INT32" if is_old else "UINT64", _OPTIONAL_SCALAR)}
    # The old backend cannot stream, and GPT-NeoX corrupts its sequence lengths when it does.
    streams = not is_old and not is_neox
    return (
        f'name: "{MODEL_NAME}"\n'
        'backend: "fastertransformer"\n'
        f"max_batch_size: {_MAX_BATCH_SIZE}\n"
        f"model_transaction_policy {{ decoupled: {str(streams).lower()} }}\n"
        "# The backend picks its own GPUs.\n"
        "instance_group [ { count: 1 kind: KIND_CPU } ]\n\n"
        f"{_tensors('input', _INPUTS | seed)}\n"
        f"{_tensors('output', _OUTPUTS)}\n"
        f"{format_parameters(parameters)}"
    )


def _model_values(deployment: FtDeployment) -> dict[str, object]:
    """The keys that both files spell alike."""
    spec = deployment.spec
    return {
        "model_name": spec.architecture,
        "head_num": spec.heads,
        "size_per_head": spec.head_size,
        "inter_size": spec.inner,
        "vocab_size": spec.vocabulary,
        "rotary_embedding": spec.rotary,
        "max_seq_len": spec.context,
        "start_id": deployment.end_id,
        "end_id": deployment.end_id,
        "tensor_para_size": deployment.gpus,
    }


def _tensors(direction: str, tensors: dict[str, tuple[str, str]]) -> str:
    rows = ",\n".join(
        f'  {{ name: "{name}" data_type: TYPE_{dtype} {shape} }}'
        for name, (dtype, shape) in tensors.items()
    )
    return f"{direction} [\n{rows}\n]\n"
