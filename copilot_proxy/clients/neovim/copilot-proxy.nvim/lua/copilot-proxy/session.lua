-- Decides when to ask and what is on the screen, and carries out the user's actions.

local editor = require("copilot-proxy.editor")
local ghost = require("copilot-proxy.ghost")
local keys = require("copilot-proxy.keys")
local next_edit = require("copilot-proxy.next_edit")
local status = require("copilot-proxy.status")

local M = {}

local GHOST_DELAY_MS = 20 -- one key raises several events
local EDIT_DELAY_MS = 300

local timer -- for the next request
local pending -- { client, id } of the request whose reply is awaited

local function stop_asking()
  if timer and not timer:is_closing() then
    timer:close()
  end
  if pending and pending.client.requests[pending.id] then
    pending.client:cancel_request(pending.id)
  end
  timer, pending = nil, nil
end

local function later(milliseconds, ask)
  stop_asking()
  local own
  own = vim.defer_fn(function()
    local client = editor.client()
    -- In a snippet Tab must go on jumping, and a macro must not depend on what was suggested.
    local is_busy = vim.snippet.active({ direction = 1 }) or vim.fn.reg_recording() ~= ""
    if timer == own and client and not (is_busy or status.is_paused()) then
      ask(client)
    end
  end, milliseconds)
  timer = own
end

local function take_edit_unless_indenting()
  local row, column = editor.cursor()
  local is_indenting = not editor.line(row):sub(1, column):find("%S")
  return vim.fn.pumvisible() == 0 and not is_indenting and M.take_edit()
end

--- Draw the ghost text, or else the next edit, and borrow the keys that act on it.
local function show()
  keys.give_back()
  ghost.refresh()
  if ghost.is_shown() then
    next_edit.clear()
    for _, action in ipairs({ "accept", "accept_word", "accept_line", "next", "previous" }) do
      keys.borrow("i", action, M[action])
    end
    keys.borrow("i", "dismiss", M.dismiss)
  end
  next_edit.refresh()
  if next_edit.is_shown() then
    keys.borrow("i", "take_edit", take_edit_unless_indenting)
    keys.borrow("n", "take_edit", M.take_edit)
    keys.borrow("i", "dismiss", M.dismiss)
    keys.borrow("n", "refuse_edit", M.dismiss)
  end
end

--- Send a request with `send`. Unless another has replaced it, show its reply and call `after`.
local function await(client, send, after)
  stop_asking()
  local request = { client = client }
  pending = request
  request.id = send(function(adopt)
    if pending == request then
      pending = nil
      adopt()
      show()
      after()
    end
  end)
end

local function ask_for_edit(client)
  if vim.g.copilot_proxy_next_edits ~= false then
    await(client, function(on_reply)
      return next_edit.request(client, on_reply)
    end, function() end)
  end
end

local function ask_for_ghost(client, is_by_hand)
  if not ghost.has_room() then
    return -- or it would count as shown
  end
  await(client, function(on_reply)
    return ghost.request(client, is_by_hand, on_reply)
  end, function()
    if not ghost.is_shown() then
      later(EDIT_DELAY_MS, ask_for_edit)
    end
  end)
end

--- Follow a change of the text, the cursor or the mode.
function M.update(is_inserting)
  show()
  if next_edit.is_shown() then
    return -- it stays while the user moves about
  elseif is_inserting then
    later(GHOST_DELAY_MS, ask_for_ghost)
  else
    later(EDIT_DELAY_MS, ask_for_edit)
  end
end

M.show = show

function M.clear()
  stop_asking()
  ghost.clear()
  next_edit.clear()
  keys.give_back()
end

local function then_show(is_done)
  show()
  return is_done
end

function M.suggest()
  local client, report = editor.client(), status.get()
  if not client then
    status.tell(status.NO_CLIENT)
  elseif report.state == "paused" or report.state == "off" then
    status.tell(report.message)
  else
    ask_for_ghost(client, true)
  end
end

function M.accept()
  return then_show(ghost.accept("all"))
end

function M.accept_word()
  return then_show(ghost.accept("word"))
end

function M.accept_line()
  return then_show(ghost.accept("line"))
end

function M.next()
  return then_show(ghost.cycle(1))
end

function M.previous()
  return then_show(ghost.cycle(-1))
end

function M.take_edit()
  return then_show(next_edit.take())
end

function M.dismiss()
  local was_shown = ghost.is_shown() or next_edit.refuse()
  M.clear()
  return was_shown
end

function M.pause(minutes)
  M.clear()
  status.pause(minutes)
end

function M.toggle_pause()
  M.pause(status.is_paused() and 0 or nil)
end

return M
