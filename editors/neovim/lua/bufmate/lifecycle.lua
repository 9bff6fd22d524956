-- What happens when the server starts and ends.

local M = {}

---@param client vim.lsp.Client
function M.started(client)
  -- Attaching would take over `K` and 'omnifunc' in every buffer, for features that the plugin has in other forms.
  client.server_capabilities.hoverProvider = nil
  client.server_capabilities.completionProvider = nil

  require('bufmate.diagnostics').watch()
  require('bufmate.buffers').version_reloads(client)
  local server = require('bufmate.server')
  for _, buffer in ipairs(vim.api.nvim_list_bufs()) do
    server.attach_if_wanted(buffer)
  end
  -- The first request also subscribes to notifications.
  server.request('review/list', {}, function(result)
    if #result.hunks > 0 then
      require('bufmate.review').on_changed(result)
    end
  end)
end

---@param code integer
---@param signal integer
function M.exited(code, signal)
  if vim.v.exiting ~= vim.NIL or not package.loaded['bufmate.state'] then
    return
  end
  require('bufmate.review').on_changed({ hunks = {} })
  require('bufmate.approvals').withdraw_all()
  require('bufmate.chat').on_server_exit(signal ~= 0 and 'signal ' .. signal or 'exit code ' .. code)
end

return M
