-- The current buffer, as the language server knows it. Rows and columns count from 0.

local M = {}

M.NAME = "copilot-proxy"

function M.client()
  return vim.lsp.get_clients({ name = M.NAME, bufnr = 0 })[1]
end

function M.cursor()
  local row, column = unpack(vim.api.nvim_win_get_cursor(0))
  return row - 1, column
end

function M.line(row)
  return vim.api.nvim_buf_get_lines(0, row, row + 1, false)[1] or ""
end

--- Return the row and the byte column of an LSP position.
function M.locate(client, position)
  local line = M.line(position.line)
  return position.line, vim.str_byteindex(line, client.offset_encoding, position.character, false)
end

function M.cursor_params(client)
  return vim.lsp.util.make_position_params(0, client.offset_encoding)
end

--- Move the cursor, but no further than the last line.
function M.move_to(row, column)
  vim.api.nvim_win_set_cursor(0, { math.min(row + 1, vim.fn.line("$")), column })
end

--- Make the edit a step of its own for undo, put the cursor after it, and report it as accepted.
function M.accept(client, range, text, command)
  local row, column = M.locate(client, range.start)
  vim.go.undolevels = vim.go.undolevels -- see :help undo-break
  local lines = vim.split(text, "\n")
  if row == vim.fn.line("$") and lines[#lines] == "" then
    -- Below the last line, apply_text_edits would add an empty one too.
    vim.api.nvim_buf_set_lines(0, row, row, true, vim.list_slice(lines, 1, #lines - 1))
  else
    local edits = { { range = vim.deepcopy(range), newText = text } }
    vim.lsp.util.apply_text_edits(edits, vim.api.nvim_get_current_buf(), client.offset_encoding)
  end
  M.move_to(row + #lines - 1, (#lines == 1 and column or 0) + #lines[#lines])
  client:exec_cmd(command, { bufnr = 0 })
end

return M
