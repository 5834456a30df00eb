-- What each language server last said of itself, and whether the user has paused them all.

local editor = require("copilot-proxy.editor")

local M = {}

M.NO_CLIENT = "Not attached here. See :checkhealth copilot-proxy"

local CONNECTING = { state = "loading", label = "loading", message = "Connecting." }
local PAUSED = { state = "paused", label = "paused", message = "Paused. No code is sent." }

local reports = {} -- by client id
local warned = {} -- the labels of the failures since the server was last ready
local is_paused = false
local pause_timer = assert(vim.uv.new_timer())

local function changed()
  vim.cmd.redrawstatus({ bang = true })
  vim.api.nvim_exec_autocmds("User", { pattern = "CopilotProxyStatus", modeline = false })
end

--- Show a message on one line. A longer one, or a second, would wait for Enter and swallow a key.
function M.tell(message, level)
  M.last_message = message
  local line = "copilot-proxy: " .. message:gsub("%c", " ")
  while vim.fn.strdisplaywidth(line) > math.max(vim.v.echospace, 1) do
    line = vim.fn.slice(line, 0, -2) .. "…"
  end
  vim.cmd.redraw()
  vim.notify(line, level)
end

function M.on_message(_, params)
  local is_warning = params.type <= vim.lsp.protocol.MessageType.Warning
  M.tell(params.message, is_warning and vim.log.levels.WARN or vim.log.levels.INFO)
end

function M.on_status(_, report, context)
  reports[context.client_id] = report
  if report.state == "ready" then
    warned = {}
  elseif report.state == "failed" and not warned[report.label] then
    warned[report.label] = true
    M.tell(report.message, vim.log.levels.WARN)
  end
  changed()
end

function M.of(client)
  return is_paused and PAUSED or reports[client.id] or CONNECTING
end

--- Return the current buffer's { state, label, message }, or nil if it has no language server.
function M.get()
  local client = editor.client()
  return client and M.of(client)
end

function M.is_paused()
  return is_paused
end

--- With no minutes the pause lasts until the next call. With 0 it ends.
function M.pause(minutes)
  pause_timer:stop()
  is_paused = minutes ~= 0
  if is_paused and minutes then
    pause_timer:start(math.ceil(minutes * 60000), 0, function()
      is_paused = false
      vim.schedule(changed)
    end)
  end
  changed()
end

return M
