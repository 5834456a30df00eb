from copilot_proxy.completion.choice import Choice
from copilot_proxy.completion.document import read_document
from copilot_proxy.completion.request import CompletionRequest
from copilot_proxy.engines.base import Job
from copilot_proxy.prompt.families import FAMILIES
from copilot_proxy.prompt.layout import Layout, Prompt
from tests.scripted import byte_tokenizer

LAYOUT = Layout(byte_tokenizer(), FAMILIES["plain"])


def choice_for(prefix, min_confidence=0.0, **options):
    """A choice that is fed by hand."""
    request = CompletionRequest(prompts=(prefix,), max_tokens=1, **options)
    prompt, job = Prompt(ids=(), before_cursor=slice(0)), Job(prompt_ids=(), max_new_tokens=1)
    return Choice(read_document(prefix, request, LAYOUT), prompt, job, min_confidence)
