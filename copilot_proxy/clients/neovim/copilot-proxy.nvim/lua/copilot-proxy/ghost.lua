-- Ghost text: the suggestions for one place, and what is left of them as the user types on.

local editor = require("copilot-proxy.editor")

local M = {}

-- The first pattern that matches gives the part. Three quotes are one word.
local PARTS = {
  word = { "^%s*[%w_\128-\255]+", '^%s*"+', "^%s*'+", "^%s*`+", "^%s*%S" },
  line = { "^%s*[^\n]+" },
  all = {},
}
local HIGHLIGHT = "CopilotProxySuggestion"
local namespace = vim.api.nvim_create_namespace("copilot-proxy.ghost")

-- { client, buffer, row, line, items, index }, where `line` is the row's text when it was asked.
local ghost

--- Return the untyped rest of an item, and the text after the cursor that it replaces.
local function rest_of(place, item)
  local row, column = editor.cursor()
  local function byte(position)
    return vim.str_byteindex(place.line, place.client.offset_encoding, position.character, false)
  end
  local before = place.line:sub(1, byte(item.range.start))
  local tail = place.line:sub(byte(item.range["end"]) + 1)
  if place.buffer ~= vim.api.nvim_get_current_buf() or row < place.row then
    return nil
  end
  local whole = before .. item.insertText
  local typed = table.concat(vim.api.nvim_buf_get_text(0, place.row, 0, row, column, {}), "\n")
  local after = editor.line(row):sub(column + 1)
  local is_typed_through = #before <= #typed and #typed < #whole and vim.startswith(whole, typed)
  if not (is_typed_through and vim.endswith(after, tail)) then
    return nil
  end
  -- Measured from the line's end, it includes any closer that an auto-pair has added since.
  local replaced = after:sub(1, #after - #tail)
  if replaced:find("^[%p%s]*$") or replaced == place.line:sub(#before + 1, #place.line - #tail) then
    return whole:sub(#typed + 1), replaced
  end
end

function M.has_room()
  return vim.fn.mode() == "i" and vim.fn.pumvisible() == 0
end

local function current()
  if ghost and M.has_room() then
    return rest_of(ghost, ghost.items[ghost.index])
  end
end

local function draw(rest, replaced)
  local row, column = editor.cursor()
  local lines = vim.split(rest, "\n")
  local below = {}
  for number = 2, #lines do
    table.insert(below, { { lines[number], HIGHLIGHT } })
  end
  local covered = replaced
  if #below > 0 then -- the rest of the line will move down
    covered = editor.line(row):sub(column + 1)
    table.insert(below[#below], { covered:sub(#replaced + 1), "Normal" })
  end
  -- Buffer text cannot be hidden, so the suggestion's first cells are drawn over it.
  local width = vim.fn.strdisplaywidth(covered)
  local over = vim.fn.strcharpart(lines[1], 0, width)
  local padding = (" "):rep(width - vim.fn.strdisplaywidth(over))
  vim.api.nvim_buf_set_extmark(0, namespace, row, column, {
    virt_text = { { over .. padding, HIGHLIGHT } },
    virt_text_pos = "overlay",
    virt_lines = below,
    hl_mode = "combine",
  })
  local count = #ghost.items > 1 and (" (%d/%d)"):format(ghost.index, #ghost.items) or ""
  vim.api.nvim_buf_set_extmark(0, namespace, row, column + #covered, {
    virt_text = { { lines[1]:sub(#over + 1), HIGHLIGHT }, { count, "CopilotProxyHint" } },
    virt_text_pos = "inline",
    hl_mode = "combine",
  })
end

local function erase()
  if ghost and vim.api.nvim_buf_is_valid(ghost.buffer) then
    vim.api.nvim_buf_clear_namespace(ghost.buffer, namespace, 0, -1)
  end
end

function M.is_shown()
  return current() ~= nil
end

function M.clear()
  erase()
  ghost = nil
end

--- Draw what is left of the suggestion, or drop it if the user has gone another way.
function M.refresh()
  erase()
  local rest, replaced = current()
  if rest then
    draw(rest, replaced)
  else
    ghost = nil
  end
end

--- Ask for suggestions at the cursor. Return the request's id.
--- `on_reply` is given a function that adopts the reply, to call if it is still wanted.
function M.request(client, is_by_hand, on_reply)
  local row, buffer = editor.cursor(), vim.api.nvim_get_current_buf()
  local place = { client = client, buffer = buffer, row = row, line = editor.line(row), index = 1 }
  local kinds = vim.lsp.protocol.InlineCompletionTriggerKind
  local params = editor.cursor_params(client)
  params.context = { triggerKind = is_by_hand and kinds.Invoked or kinds.Automatic }
  local _, id = client:request("textDocument/inlineCompletion", params, function(_, list)
    on_reply(function()
      place.items = list and list.items or {}
      -- With nothing new, a suggestion that is being typed through stays.
      if place.items[1] and rest_of(place, place.items[1]) then
        erase()
        ghost = place
      end
    end)
  end, buffer)
  return id
end

function M.cycle(step)
  if not current() then
    return false
  end
  repeat
    ghost.index = (ghost.index - 1 + step) % #ghost.items + 1
  until current()
  return true
end

--- Return a part of the suggestion, and the closers after the cursor that this part repeats.
--- The language server is not asked for it: keys that were typed ahead must land after it.
local function first_part(rest, replaced, amount)
  local part = vim.iter(PARTS[amount]):map(function(pattern)
    return rest:match(pattern)
  end):next() or rest
  if part == rest then
    return rest, replaced
  end
  local passed, depth = 0, 0
  for character in part:gmatch(".") do
    if depth == 0 and character == replaced:sub(passed + 1, passed + 1) then
      passed = passed + 1
    elseif character:find("[(%[{]") then
      depth = depth + 1
    elseif character:find("[)%]}]") then
      depth = math.max(depth - 1, 0)
    end
  end
  return part, replaced:sub(1, passed)
end

--- Insert a "word", a "line" or "all" of the suggestion. Return whether one was showing.
function M.accept(amount)
  local rest, replaced = current()
  if not rest then
    return false
  end
  local text, passed = first_part(rest, replaced, amount)
  local client, item = ghost.client, ghost.items[ghost.index]
  local first = editor.cursor_params(client).position
  local length = vim.str_utfindex(passed, client.offset_encoding)
  local last = { line = first.line, character = first.character + length }
  editor.accept(client, { start = first, ["end"] = last }, text, item.command)
  return true
end

return M
