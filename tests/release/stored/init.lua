vim.lsp.config("copilot-proxy", {
  cmd = { "copilot-proxy", "lsp", "--url", "https://ai.example.com" },
  root_markers = { ".git", ".hg", ".jj" },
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
    local last = column + range.end_col - range.start_col
    item.range = vim.range(range.buf, row - 1, range.start_col, row - 1, last)
    return item
  end
end
vim.keymap.set("i", "<Tab>", function()
  return vim.lsp.inline_completion.get({ on_accept = over_typed }) and "" or "<Tab>"
end, { expr = true })
