"""What each request field means. Dialects share most of them, so they are listed by name."""

MEANINGS = {
    # The text
    "prompt": "The text before the cursor, or token ids, or a list of either. At `/infill`, the "
    "cursor's line up to the cursor.",
    "suffix": "The text after the cursor. It marks an editor's request, whose answer is trimmed "
    "to fit the code around it.",
    "input_prefix": "The lines above the cursor.",
    "input_suffix": "The text after the cursor.",
    "input_extra": "Parts of other files.",
    "filename": "The other file's path.",
    "text": "A part of the other file.",
    "extra": "Copilot's description of the file.",
    "language": "The file's language, as the editor names it.",
    "next_indent": "The indent of the suffix's first line, from a client that strips it.",
    "trim_by_indentation": "False if the client ends blocks itself.",
    "context": "The file's path and parts of other files, as Copilot words them.",
    "absolute_path": "The file's path on the server's machine, which says what workspace it is "
    "in. The model never sees it.",
    "nwo": "The repository's name.",
    # Sampling
    "temperature": "0 picks the likeliest token. The default is 0 for an editor, and otherwise 1.",
    "top_p": "Samples from the likeliest tokens that together have this probability.",
    "top_k": "Samples from this many of the likeliest tokens. 0 and -1 keep them all.",
    "seed": "Makes sampling repeatable.",
    "presence_penalty": "Taken off the logit of each token that the answer already holds.",
    "frequency_penalty": "The same, once for each time that the answer holds the token.",
    "logit_bias": "Token ids, each with a number from -100 to 100 to add to its logit.",
    "samplers": "The steps to run, of `penalties`, `temperature`, `top_k` and `top_p`, in order.",
    # Where the answer ends
    "max_tokens": "The longest answer. The default is 128 for an editor, and otherwise 16.",
    "max_completion_tokens": "Another name for `max_tokens`.",
    "n_predict": "llama.cpp's name for `max_tokens`. -1 is no limit.",
    "stop": "The answer ends before any of these strings.",
    "min_confidence": "Ends the answer where the chance that all of it is right falls under this. "
    "The default is the server's for an editor that names itself, and otherwise 0.",
    "n_indent": "Ends the answer before a later line that is indented less.",
    "t_max_predict_ms": "This long after the first text, the line being written is the last.",
    "raw": "Gives the model's own text, with no healing and no trimming.",
    # The reply
    "n": "How many answers to give for each prompt.",
    "n_cmpl": "llama.cpp's name for `n`. With more than one, the reply is a list.",
    "best_of": "Writes this many answers, and gives the `n` likeliest. Not with `stream`.",
    "echo": "Puts the prompt before the answer. With `logprobs`, scores it too.",
    "logprobs": "Gives each token's log-probability, and that of this many alternatives.",
    "replace": "Lets an answer stand for the start of `suffix`: for `replace_length` code points.",
    "stream": "Sends the answer as server-sent events, while it is written.",
    "stream_options": "For a streamed answer.",
    "include_usage": "Adds a last event with the counts of tokens.",
    "response_fields": "The only fields to give, such as `content` or `timings/prompt_n`.",
}
