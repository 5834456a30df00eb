-- The question about indexing. It waits for a command, since a prompt would swallow typing.

local status = require("copilot-proxy.status")

local M = {}

local questions = {} -- by client id, the handlers that wait for an answer

function M.on_question(_, _, context)
  questions[context.client_id] = coroutine.running()
  status.tell("Index this project? :CopilotProxy index, or noindex")
  return coroutine.yield()
end

local function answer(client, choice)
  local question = questions[client.id]
  questions[client.id] = nil
  return question and coroutine.resume(question, choice)
end

function M.index(client)
  answer(client, vim.NIL)
  local arguments = { vim.uri_from_bufnr(0) }
  client:exec_cmd({ title = "Index", command = "copilotProxy.index", arguments = arguments })
end

function M.decline(client)
  local was_asked = answer(client, { title = "No" })
  status.tell(was_asked and "It will not ask again." or "Run `copilot-proxy workspace remove .`")
end

return M
