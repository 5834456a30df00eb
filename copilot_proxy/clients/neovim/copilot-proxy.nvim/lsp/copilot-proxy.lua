local status = require("copilot-proxy.status")

-- `connect neovim --install` writes this file, with the program's path and any key.
local file = vim.api.nvim_get_runtime_file("copilot-proxy.json", false)[1]
local installed = file and vim.json.decode(vim.fn.readblob(file)) or {}

return {
  cmd = installed.cmd or { "copilot-proxy", "lsp" },
  cmd_env = installed.cmd_env,
  root_markers = { ".git", ".hg", ".jj" },
  init_options = { hasStatusBar = true, drawsNextEdits = true },
  handlers = {
    ["copilotProxy/status"] = status.on_status,
    ["window/showMessage"] = status.on_message,
    ["window/showMessageRequest"] = require("copilot-proxy.indexing").on_question,
  },
}
