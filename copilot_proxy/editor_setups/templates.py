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
    "vscode": Setup(
        title="VS Code",
        steps="Run this. It installs our extension in VS Code, VSCodium or code-server. Tab "
        "accepts a suggestion, and the status bar has the rest, an API key included.",
        language="shell",
        text="$install_command",
        note="No sign-in and no telemetry. Tested in VS Code 1.114, served by code-server.",
    ),
    "copilot": Setup(
        title="VS Code with GitHub Copilot",
        steps="Add this to your user settings.json. Warning: Copilot ignores it in a workspace's "
        "settings, and your code then goes to GitHub.",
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
        "GitHub. Checked against its source; run without a sign-in, it sent nothing.",
    ),
    "llama-vscode": Setup(
        title="VS Code with llama.vscode",
        steps="Install ggml-org's llama-vscode extension, and add this to your user settings.json.",
        language="json",
        text="""
{
  "llama-vscode.endpoint": "$url",
  "llama-vscode.api_key": "$key",
  "llama-vscode.max_parallel_completions": 1,
  "llama-vscode.rag_enabled": false,
  "llama-vscode.ask_install_llamacpp": false
}""",
        note="No sign-in. Tried with version 0.0.63, in VS Code 1.114.",
    ),
    "continue": Setup(
        title="Continue (discontinued)",
        steps="If you have it in VS Code or a JetBrains IDE, add this to ~/.continue/config.yaml.",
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
        note=f"No longer maintained, but installed copies work. No sign-in. {_ONLY_READ}",
    ),
    "neovim": Setup(
        title="Neovim 0.12",
        steps="Add this to init.lua, or let `copilot-proxy connect neovim --install` set up our "
        "plug-in. Tab accepts a suggestion, and `:help copilot-proxy` has the rest.",
        language="lua",
        text="""
$load_plugin
vim.lsp.config("copilot-proxy", {
  cmd = { $program, $arguments },
  cmd_env = { COPILOT_PROXY_API_KEY = "$key" },
})""",
        note="No sign-in. Tested in Neovim 0.12.",
    ),
    "helix": Setup(
        title="Helix",
        steps="Add this to ~/.config/helix/languages.toml, and repeat the last part for each "
        "language, naming the servers that you use for it. Suggestions are in the completion menu.",
        language="toml",
        text="""
[language-server.copilot-proxy]
command = $program
args = [$arguments, "--menu"]
environment = { COPILOT_PROXY_API_KEY = "$key" }

[[language]]
name = "python"
language-servers = ["copilot-proxy", "pylsp"]""",
        note="No plug-in and no sign-in. Tried in Helix 25.07.",
    ),
    "emacs": Setup(
        title="Emacs with Eglot",
        steps="Add this to init.el, with the modes that you want, and run M-x eglot in a file. "
        "C-M-i, Corfu or Company then offers a suggestion.",
        language="lisp",
        text="""
(setenv "COPILOT_PROXY_API_KEY" "$key")
(with-eval-after-load 'eglot
  (add-to-list 'eglot-server-programs
               '((python-mode python-ts-mode) . ($lisp_command "--menu"))))""",
        note="No sign-in. Eglot runs one server for a buffer, so this takes the place of the "
        "language's own. Tried in Emacs 30.",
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
        title="JetBrains with Tabby's plug-in",
        steps="Install the Tabby plug-in, which VS Code and Vim have too, and put this in "
        "~/.tabby-client/agent/config.toml.",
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
        steps="Add this to settings.json. Keep prompt_format as it is, whatever the model: the "
        "server lays the prompt out again, and refuses Zed's formats that ask for a rewrite.",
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
