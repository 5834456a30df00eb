"""Each client's settings, as rows. `setups.py` fills in the $names."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Setup:
    title: str
    steps: str  # what to install, and where the text goes
    language: str  # of the text
    text: str
    note: str  # whether it needs a sign-in, and how far it has been tried


_ONLY_READ = "Checked against its source, but not run."

TEMPLATES = {
    "copilot": Setup(
        title="VS Code with GitHub Copilot",
        steps="Add this to settings.json.",
        language="json",
        text="""
{
  "github.copilot.internal.completionsUrl": "$url_with_key",
  "github.copilot.advanced": {
    "debug.overrideProxyUrl": "$url_with_key",
    "debug.overrideEngine": "codegen"
  },
  "github.copilot.nextEditSuggestions.enabled": false
}""",
        note="Still needs a GitHub sign-in and the internet: its token, telemetry and chat go to "
        f"GitHub. {_ONLY_READ}",
    ),
    "continue": Setup(
        title="Continue (VS Code, JetBrains)",
        steps="Install the Continue extension, and add this to ~/.continue/config.yaml.",
        language="yaml",
        text="""
models:
  - name: "$model"
    provider: openai
    model: qwen-coder  # only picks Continue's prompt layout, which suits any model here
    apiBase: "$url/v1"
    apiKey: "$key"
    roles: [autocomplete]
    defaultCompletionOptions: {maxTokens: 128}
    requestOptions: {extraBodyProperties: {min_confidence: $min_confidence}}
    autocompleteOptions: {modelTimeout: 2000}""",
        note=f"No sign-in. {_ONLY_READ}",
    ),
    "neovim": Setup(
        title="Neovim 0.12",
        steps="Add this to init.lua. Tab accepts a suggestion.",
        language="lua",
        text="""
vim.lsp.config("copilot-proxy", {
  cmd = { $command, "lsp", "--url", "$url" },
  cmd_env = { COPILOT_PROXY_API_KEY = "$key" },
  root_dir = vim.fn.getcwd(),
})
vim.lsp.enable("copilot-proxy")
vim.lsp.inline_completion.enable()

-- Without this, Neovim would repeat whatever was typed since the suggestion appeared.
local function over_typed(item)
  local row, column = unpack(vim.api.nvim_win_get_cursor(0))
  local range = item.range
  local typed = vim.api.nvim_get_current_line():sub(range.start_col + 1, column)
  if range.start_row == row - 1 and range.start_col <= column
    and vim.startswith(item.insert_text, typed) then
    item.range = vim.range(range.buf, row - 1, range.start_col, row - 1, column)
    return item
  end
end
vim.keymap.set("i", "<Tab>", function()
  return vim.lsp.inline_completion.get({ on_accept = over_typed }) and "" or "<Tab>"
end, { expr = true })""",
        note="No plug-in and no sign-in. Tested in Neovim 0.12.",
    ),
    "vim": Setup(
        title="Vim or Neovim with llama.vim",
        steps="Install ggml-org/llama.vim, and add this to your vimrc. Tab accepts a suggestion.",
        language="vim",
        text="""
let g:llama_config = {"endpoint_fim": "$url/infill"}
let g:llama_config.api_key = "$key"
""",
        note="No sign-in. Tried with the real plug-in, in Vim 9 and Neovim 0.12.",
    ),
    "jetbrains": Setup(
        title="JetBrains, VS Code or Vim with Tabby's plug-in",
        steps="Install the Tabby plug-in, and put this in ~/.tabby-client/agent/config.toml.",
        language="toml",
        text="""
[server]
endpoint = "$url"
token = "$key"

[anonymousUsageTracking]
disable = true""",
        note="No sign-in. Tried with tabby-agent 1.5, the core of these plug-ins, but in no IDE. "
        "GitHub's own JetBrains plug-in needs a sign-in, and has not been tried.",
    ),
    "zed": Setup(
        title="Zed",
        steps="Add this to settings.json.",
        language="json",
        text="""
{
  "edit_predictions": {
    "provider": "open_ai_compatible_api",
    "open_ai_compatible_api": {
      "api_url": "$url_with_key/v1/completions",
      "model": "$model",
      "prompt_format": "star_coder",
      "max_output_tokens": 64
    }
  }
}""",
        note=f"No sign-in. {_ONLY_READ}",
    ),
    "twinny": Setup(
        title="Twinny (VS Code)",
        steps="Install the Twinny extension, and add a provider with these values.",
        language="text",
        text="""
Type:          FIM
FIM template:  starcoder
Provider:      lmstudio
Protocol:      $scheme
Model name:    $model
Hostname:      $host
Port:          $port
API path:      $path/v1/completions
API key:       $key""",
        note=f"No sign-in. {_ONLY_READ}",
    ),
    "minuet": Setup(
        title="Neovim with minuet-ai.nvim",
        steps="Install milanglacier/minuet-ai.nvim, and add this to init.lua. Alt-A accepts.",
        language="lua",
        text="""
require("minuet").setup({
  provider = "openai_fim_compatible",
  n_completions = 1,
  virtualtext = { auto_trigger_ft = { "*" }, keymap = { accept = "<A-a>" } },
  provider_options = {
    openai_fim_compatible = {
      name = "copilot-proxy",
      end_point = "$url/v1/completions",
      model = "$model",
      api_key = function() return "$any_key" end,
      optional = { min_confidence = $min_confidence },
    },
  },
})""",
        note="No sign-in. Tried with the real plug-in.",
    ),
    "openai": Setup(
        title="The openai Python client",
        steps="Install the openai package, and run this.",
        language="python",
        text="""
from openai import OpenAI

client = OpenAI(base_url="$url/v1", api_key="$any_key")
reply = client.completions.create(model="$model", prompt="def hello():", temperature=0)
print(reply.choices[0].text)""",
        note="Tested with the real client.",
    ),
    "curl": Setup(
        title="curl",
        steps="Run this.",
        language="shell",
        text="""curl $curl_target -d '{"prompt": "def hello():", "temperature": 0}'""",
        note="Tested with curl.",
    ),
}
