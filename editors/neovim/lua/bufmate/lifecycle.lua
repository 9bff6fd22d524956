-- What happens when the server starts and ends.

local M = {}

---@param client vim.lsp.Client
function M.started(client)
  require('bufmate.peers').watch()
  require('bufmate.reports').watch()
  require('bufmate.final_newline').watch()
  require('bufmate.text_sync').take_over(client)
  require('bufmate.buffers').version_reloads(client)
  local server = require('bufmate.server')
  for _, buffer in ipairs(vim.api.nvim_list_bufs()) do
    server.attach(buffer)
  end
  -- The first request also subscribes to notifications.
  server.request('review/list', {}, function(result)
    if #result.hunks > 0 then
      require('bufmate.review').on_changed(result)
    end
  end)
  if package.loaded['bufmate.chat'] then
    require('bufmate.chat').on_server_start()
  end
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
