-- The public functions. :help copilot-proxy-lua describes them.

local session = require("copilot-proxy.session")
local status = require("copilot-proxy.status")

return {
  accept = session.accept,
  take_edit = session.take_edit,
  statusline = function()
    local report = status.get()
    return report and report.label or ""
  end,
}
