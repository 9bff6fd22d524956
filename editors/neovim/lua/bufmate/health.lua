-- :checkhealth bufmate

local M = {}

local TIMEOUT_MS = 10000

---@param program string
---@return boolean
local function check_program(program)
  if vim.fn.executable(program) == 0 then
    vim.health.error(program .. ' is not on PATH', {
      "Install it, or name it: vim.lsp.config('bufmate', { cmd = { '/path/to/bufmate', 'lsp' } })",
    })
    return false
  end
  local result = vim.system({ program, '--version' }, { text = true }):wait(TIMEOUT_MS)
  if result.code ~= 0 then
    vim.health.error(('`%s --version` failed: %s'):format(program, vim.trim(result.stderr or '')))
    return false
  end
  vim.health.ok(('%s at %s'):format(vim.trim(result.stdout or ''), vim.fn.exepath(program)))
  return true
end

local function check_server()
  local server = require('bufmate.server')
  local status = server.fetch('chat/status', {})
  local client = server.running()
  if not client or not status then
    vim.health.error('The server does not answer', {
      'Run `bufmate doctor`',
      'Read :Bufmate log, and ' .. vim.lsp.log.get_filename(),
    })
    return
  end
  vim.health.ok(('The server is running in %s'):format(client.root_dir))
  if status.model then
    vim.health.ok(('Model %s, mode %s; `bufmate doctor` tests the connection'):format(status.model, status.mode))
  else
    vim.health.warn('No model is chosen yet', { 'Run `bufmate doctor`' })
  end
end

function M.check()
  vim.health.start('bufmate')
  if vim.fn.has('nvim-0.12') == 0 then
    vim.health.error('bufmate needs Neovim 0.12 or later')
    return
  end
  if vim.lsp.is_enabled('bufmate') then
    vim.health.ok('Enabled for every file')
  else
    vim.health.warn('Not enabled, so there are no code actions until :Bufmate starts the server', {
      "Add vim.lsp.enable('bufmate') to your configuration",
    })
  end
  local command = vim.lsp.config.bufmate.cmd
  if type(command) ~= 'table' or check_program(command[1]) then
    check_server()
  end
end

return M
