-- Defines the plug-in's highlights, mappings, command and autocommands.

local editor = require("copilot-proxy.editor")
local indexing = require("copilot-proxy.indexing")
local keys = require("copilot-proxy.keys")
local session = require("copilot-proxy.session")
local status = require("copilot-proxy.status")

local HIGHLIGHTS =
  { Suggestion = "ComplHint", Hint = "ComplHintMore", Old = "DiffDelete", New = "DiffAdd" }
local MODES_OF_ACTIONS = {
  suggest = "i",
  accept = "i",
  accept_word = "i",
  accept_line = "i",
  next = "i",
  previous = "i",
  dismiss = { "i", "n" },
  take_edit = { "i", "n" },
  toggle_pause = { "i", "n" },
}

local function with_client(run)
  return function()
    local client = editor.client()
    if client then
      run(client)
    else
      status.tell(status.NO_CLIENT, vim.log.levels.WARN)
    end
  end
end

local SUBCOMMANDS = {
  status = with_client(function(client)
    vim.notify(status.of(client).message)
  end),
  pause = session.pause,
  resume = function()
    session.pause(0)
  end,
  index = with_client(indexing.index),
  noindex = with_client(indexing.decline),
}

local function run_command(command)
  local name, argument, surplus = unpack(command.fargs)
  local run, minutes = SUBCOMMANDS[name or "status"], tonumber(argument)
  local takes_it = name == "pause" and minutes and 0 < minutes and minutes <= 7 * 24 * 60
  if run and not surplus and (takes_it or not argument) then
    run(minutes)
  else
    local usage = "Use status, pause [minutes, up to a week], resume, index or noindex."
    vim.notify(usage, vim.log.levels.ERROR)
  end
end

local function complete_command(start)
  return vim.tbl_filter(function(name)
    return vim.startswith(name, start)
  end, vim.fn.sort(vim.tbl_keys(SUBCOMMANDS)))
end

local function tell_focus()
  local client = editor.client()
  if client then
    client:notify("textDocument/didFocus", { textDocument = { uri = vim.uri_from_bufnr(0) } })
  end
end

local function on_attach(event)
  local client = vim.lsp.get_client_by_id(event.data.client_id)
  if not client or client.name ~= editor.NAME then
    return
  end
  -- If Neovim's own ghost text is on, it would draw each suggestion a second time.
  vim.lsp.inline_completion.enable(false, { client_id = client.id })
  local key = keys.of("suggest")
  if key and vim.fn.maparg(key, "i") == "" then
    vim.keymap.set("i", key, "<Plug>(copilot-proxy-suggest)")
  end
  tell_focus()
  if vim.fn.mode() == "i" then
    session.update(true)
  end
end

local function follow_events()
  local group = vim.api.nvim_create_augroup("copilot-proxy", {})
  local function on(events, callback)
    vim.api.nvim_create_autocmd(events, { group = group, callback = callback })
  end
  on("LspAttach", on_attach)
  on("BufEnter", tell_focus)
  on("BufLeave", session.clear)
  on({ "CursorMoved", "WinScrolled", "TextChangedP", "CompleteChanged" }, session.show)
  on({ "InsertEnter", "TextChangedI", "CursorMovedI", "CompleteDone" }, function()
    session.update(true)
  end)
  on("TextChanged", function()
    session.update(false)
  end)
  on("ModeChanged", function() -- InsertLeave misses Ctrl-C
    if vim.v.event.old_mode:find("^i") and not vim.v.event.new_mode:find("^i") then
      session.update(false)
    end
  end)
end

return function()
  for name, link in pairs(HIGHLIGHTS) do
    vim.api.nvim_set_hl(0, "CopilotProxy" .. name, { link = link, default = true })
  end
  for action, modes in pairs(MODES_OF_ACTIONS) do
    local name = action:gsub("_", "-")
    vim.keymap.set(modes, "<Plug>(copilot-proxy-" .. name .. ")", session[action])
  end
  local options = { nargs = "*", complete = complete_command, desc = "Control copilot-proxy" }
  vim.api.nvim_create_user_command("CopilotProxy", run_command, options)
  follow_events()
  vim.lsp.enable(editor.NAME)
end
