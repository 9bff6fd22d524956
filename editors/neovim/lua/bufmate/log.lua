-- :Bufmate log

local notify = require('bufmate.notify')
local server = require('bufmate.server')

local M = {}

local COMMAND = 'bufmate.openLog'
local TIMEOUT_MS = 3000

--- It never starts a server, whose new log would hide that of the one that failed.
---@return string?
local function of_running_server()
  local client = server.running()
  if not client or not client.initialized then
    return nil
  end
  local reply = client:request_sync('workspace/executeCommand', { command = COMMAND }, TIMEOUT_MS)
  local result = reply and server.without_nulls(reply.result)
  return result and result.path
end

---@return string? path
---@return string? failure
local function newest()
  local command = vim.lsp.config.bufmate.cmd
  local program = type(command) == 'table' and command[1] or 'bufmate'
  if vim.fn.executable(program) == 0 then
    return nil, program .. ' is not on PATH; see :checkhealth bufmate'
  end
  local options = { text = true, env = vim.lsp.config.bufmate.cmd_env }
  local result = vim.system({ program, 'logs', '--path' }, options):wait(TIMEOUT_MS)
  if result.code ~= 0 then
    return nil, 'cannot open the log: ' .. vim.trim(result.stderr or '')
  end
  return vim.trim(result.stdout or '')
end

function M.open()
  local path, failure = of_running_server(), nil
  if not path then
    path, failure = newest()
  end
  if not path then
    return notify.warn(assert(failure))
  end
  vim.cmd('tab sview + ' .. vim.fn.fnameescape(path))
end

return M
