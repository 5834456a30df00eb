if vim.g.loaded_copilot_proxy then
  return
end
vim.g.loaded_copilot_proxy = true

if vim.fn.has("nvim-0.12") == 0 then
  vim.notify("copilot-proxy needs Neovim 0.12.", vim.log.levels.WARN)
  return
end

require("copilot-proxy.setup")()
