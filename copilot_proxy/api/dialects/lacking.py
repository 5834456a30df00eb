"""Options of OpenAI, vLLM and llama.cpp that would change a reply, and that a dialect may lack.

Each has the value at which it does nothing, or None if it always does something. Options that
only tune one of these, such as `mirostat_tau`, need no entry.
"""

NEUTRAL_VALUES: dict[str, object] = {
    # Samplers
    **dict.fromkeys(["min_p", "min_keep", "dynatemp_range", "xtc_probability", "mirostat"], 0),
    **dict.fromkeys(["typical_p", "tfs_z"], 1),
    **dict.fromkeys(["top_n_sigma", "adaptive_target"], -1),
    **dict.fromkeys(["use_beam_search", "watermarking"], False),
    "samplers": None,
    # Penalties
    **dict.fromkeys(["repeat_penalty", "repetition_penalty", "length_penalty"], 1),
    "dry_multiplier": 0,
    # Constraints
    **dict.fromkeys(["grammar", "guided_grammar", "guided_regex"], ""),
    **dict.fromkeys(["json_schema", "guided_json", "guided_choice", "allowed_token_ids"]),
    **dict.fromkeys(["structured_outputs", "structural_tag"]),
    "response_format": {"type": "text"},
    "bad_words": [],
    # Where the text ends
    **dict.fromkeys(["min_tokens", "n_indent", "t_max_predict_ms"], 0),
    **dict.fromkeys(["ignore_eos", "include_stop_str_in_output"], False),
    **dict.fromkeys(["thinking_token_budget", "reasoning_budget_tokens"], -1),
    "stop_token_ids": [],
    "repetition_detection": None,
    # The prompt and the model
    **dict.fromkeys(["truncate_prompt_tokens", "prompt_embeds"]),
    "lora": [],
    "logits_processors": [],
    "add_special_tokens": True,
    "vllm_xargs": {},
    # What the reply holds
    **dict.fromkeys(["n", "n_cmpl", "best_of"], 1),
    **dict.fromkeys(["logprobs", "n_probs"], 0),
    **dict.fromkeys(["prompt_logprobs", "logprob_token_ids"]),
    **dict.fromkeys(["echo", "post_sampling_probs", "return_tokens"], False),
    **dict.fromkeys(["return_token_ids", "return_tokens_as_token_ids"], False),
    **dict.fromkeys(["skip_special_tokens", "detokenize"], True),
    "response_fields": [],
}
