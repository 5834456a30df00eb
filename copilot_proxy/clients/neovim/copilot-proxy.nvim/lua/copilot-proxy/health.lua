local M = {}

local ADVICE = {
  start = "`copilot-proxy start` starts the server.",
  key = "Run `copilot-proxy connect neovim --install --api-key KEY`.",
}

local function check_clients(name)
  local status, clients = require("copilot-proxy.status"), vim.lsp.get_clients({ name = name })
  if #clients == 0 then
    vim.health.warn("The language server is not running.", "Open a file that has a filetype.")
  end
  for _, client in ipairs(clients) do
    local report = status.of(client)
    local text = ("%s: %s"):format(client.root_dir or "Files in no repository", report.message)
    if report.state == "ready" then
      vim.health.ok(text)
    elseif report.state == "failed" then
      vim.health.error(text, ADVICE[report.fix] or "`copilot-proxy doctor` looks for the cause.")
    else
      vim.health.warn(text)
    end
  end
  if status.last_message then
    vim.health.info("The last message was: " .. status.last_message)
  end
end

function M.check()
  vim.health.start("copilot-proxy")
  if vim.fn.has("nvim-0.12") == 0 then
    return vim.health.error("It needs Neovim 0.12.")
  end
  local name = require("copilot-proxy.editor").NAME
  local program = vim.lsp.config[name].cmd[1]
  if vim.fn.executable(program) == 0 then
    local advice = "Run `copilot-proxy connect neovim --install` again."
    return vim.health.error(program .. " is not a program.", advice)
  end
  vim.health.ok("The program is " .. vim.fn.exepath(program))
  check_clients(name)
end

return M
