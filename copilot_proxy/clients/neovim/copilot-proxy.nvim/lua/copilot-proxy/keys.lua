-- Borrows keys only while there is something to accept, so that at all other times Tab and the
-- rest belong to snippets, completion menus and the user's own mappings.

local M = {}

local DEFAULTS = {
  accept = "<Tab>",
  accept_word = "<M-Right>",
  accept_line = "<M-Down>",
  next = "<M-]>",
  previous = "<M-[>",
  dismiss = "<C-]>",
  suggest = "<M-Bslash>",
  take_edit = "<Tab>",
  refuse_edit = "<Esc>",
}

local loans = {}

--- Return the action's key, or nil if the user has turned it off.
function M.of(action)
  local chosen = vim.g.copilot_proxy_keys
  return chosen ~= false and vim.tbl_extend("force", DEFAULTS, chosen or {})[action] or nil
end

function M.give_back()
  for _, loan in ipairs(loans) do
    if vim.api.nvim_buf_is_valid(loan.buffer) then
      vim.api.nvim_buf_call(loan.buffer, function()
        -- Another plug-in may have mapped the key meanwhile.
        if vim.fn.maparg(loan.key, loan.mode, false, true).callback == loan.callback then
          vim.keymap.del(loan.mode, loan.key, { buffer = true })
          if loan.earlier.buffer == 1 then
            vim.fn.mapset(loan.mode, false, loan.earlier)
          end
        end
      end)
    end
  end
  loans = {}
end

--- Map the action's key to `run`. If that returns false, the key does what it did before.
function M.borrow(mode, action, run)
  local key = M.of(action)
  if not key then
    return
  end
  local function callback()
    if not run() then
      M.give_back()
      vim.api.nvim_feedkeys(vim.keycode(key), "im", false)
    end
  end
  -- The latest loan is given back first, in case two actions share a key.
  table.insert(loans, 1, {
    buffer = vim.api.nvim_get_current_buf(),
    mode = mode,
    key = key,
    callback = callback,
    earlier = vim.fn.maparg(key, mode, false, true),
  })
  vim.keymap.set(mode, key, callback, { buffer = true, nowait = true, desc = "copilot-proxy" })
end

return M
