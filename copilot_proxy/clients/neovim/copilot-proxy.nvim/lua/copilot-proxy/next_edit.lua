-- The next edit: a change elsewhere that follows from the user's own.

local editor = require("copilot-proxy.editor")

local M = {}

local namespace = vim.api.nvim_create_namespace("copilot-proxy.next_edit")

-- { client, edit, buffer, tick }. It stands until `buffer`, where it is drawn, changes.
local offer

local function stands(candidate)
  return candidate ~= nil
    and candidate.buffer == vim.api.nvim_get_current_buf()
    and candidate.tick == vim.b.changedtick
end

local function is_in_this_buffer()
  return vim.uri_to_fname(offer.edit.textDocument.uri) == vim.uri_to_fname(vim.uri_from_bufnr(0))
end

local function is_in_sight()
  local number = math.min(offer.edit.range.start.line + 1, vim.fn.line("$"))
  local is_in_window = vim.fn.line("w0") <= number and number <= vim.fn.line("w$")
  return is_in_this_buffer() and is_in_window and vim.fn.foldclosed(number) == -1
end

local function mark(row, column, options)
  options.strict = false -- a range may end on the line after the last
  vim.api.nvim_buf_set_extmark(0, namespace, row, column, options)
end

local function draw_change()
  local range, text = offer.edit.range, offer.edit.text
  local row, column = editor.locate(offer.client, range.start)
  local end_row, end_column = editor.locate(offer.client, range["end"])
  mark(row, column, { end_row = end_row, end_col = end_column, hl_group = "CopilotProxyOld" })
  local lines = vim.tbl_map(function(line)
    return { { line, "CopilotProxyNew" } }
  end, vim.split(text, "\n"))
  if end_column == 0 and vim.endswith(text, "\n") then -- whole lines
    table.remove(lines)
    mark(math.max(end_row - 1, 0), 0, { virt_lines = lines, virt_lines_above = end_row == 0 })
    if end_row == 0 then -- Neovim does not scroll to what is above the first line
      vim.fn.winrestview({ topfill = #lines })
    end
  else
    local first = table.remove(lines, 1)
    mark(end_row, end_column, { virt_text = first, virt_text_pos = "inline", virt_lines = lines })
  end
end

local function draw_pointer()
  local file = vim.fn.fnamemodify(vim.uri_to_fname(offer.edit.textDocument.uri), ":~:.")
  local where = is_in_this_buffer() and "line " or file .. ":"
  local hint = ("next edit: %s%d"):format(where, offer.edit.range.start.line + 1)
  mark(editor.cursor(), 0, { virt_text = { { hint, "CopilotProxyHint" } } })
end

local function erase()
  if offer and vim.api.nvim_buf_is_valid(offer.buffer) then
    vim.api.nvim_buf_clear_namespace(offer.buffer, namespace, 0, -1)
  end
end

--- Bring the edit into sight, with no change to the text.
local function jump()
  local client, edit = offer.client, offer.edit
  local is_elsewhere, target = not is_in_this_buffer(), vim.uri_to_bufnr(edit.textDocument.uri)
  -- With no version, the language server has read the file from the disk.
  local version = edit.textDocument.version
  local is_stale = vim.bo[target].modified
  if type(version) == "number" then
    is_stale = version ~= vim.lsp.util.buf_versions[target]
  end
  M.clear()
  if is_elsewhere and is_stale then
    return
  end
  vim.cmd("normal! m'")
  if is_elsewhere then
    vim.bo[target].buflisted = true
    vim.cmd("hide buffer " .. target)
  end
  editor.move_to(editor.locate(client, edit.range.start))
  vim.cmd("silent! foldopen!")
  offer = { client = client, edit = edit, buffer = target, tick = vim.b.changedtick }
end

function M.is_shown()
  return stands(offer)
end

function M.clear()
  erase()
  offer = nil
end

function M.refresh()
  if not stands(offer) then
    return M.clear()
  end
  erase()
  if is_in_sight() then
    draw_change()
  else
    draw_pointer()
  end
end

--- Ask for the next edit. Return the request's id.
--- `on_reply` is given a function that adopts the reply, to call if it is still wanted.
function M.request(client, on_reply)
  local buffer = vim.api.nvim_get_current_buf()
  local asked = { client = client, buffer = buffer, tick = vim.b.changedtick }
  local params = editor.cursor_params(client)
  params.textDocument.version = vim.lsp.util.buf_versions[buffer]
  local _, id = client:request("textDocument/copilotInlineEdit", params, function(_, found)
    on_reply(function()
      asked.edit = found and found.edits[1]
      if asked.edit and stands(asked) then
        erase()
        offer = asked
      end
    end)
  end, buffer)
  return id
end

--- Apply the edit, or first go to it if it is out of sight. Return whether there was one.
function M.take()
  if not stands(offer) then
    return false
  elseif is_in_sight() then
    local client, edit = offer.client, offer.edit
    M.clear()
    editor.accept(client, edit.range, edit.text, edit.command)
  else
    jump()
  end
  return true
end

function M.refuse()
  if not stands(offer) then
    return false
  end
  local id = offer.edit.command.arguments
  offer.client:exec_cmd({ title = "Refuse", command = "copilotProxy.refusedEdit", arguments = id })
  M.clear()
  return true
end

return M
