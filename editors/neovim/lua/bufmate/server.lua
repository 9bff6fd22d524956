-- Finds or starts the one server, and sends it requests.

local notify = require('bufmate.notify')

local M = {}

local NAME = 'bufmate'
local TIMEOUT_MS = 10000
local NOT_STARTED = 'the server did not start; see :checkhealth bufmate'

--- JSON's null arrives as vim.NIL, which is truthy.
---@param value any
---@return any
function M.without_nulls(value)
  if type(value) == 'table' then
    for key, inner in pairs(value) do
      value[key] = M.without_nulls(inner)
    end
  elseif value == vim.NIL then
    return nil
  end
  return value
end

---@param buffer integer
---@return boolean
function M.is_file(buffer)
  if not vim.api.nvim_buf_is_loaded(buffer) or vim.bo[buffer].buftype ~= '' then
    return false
  end
  local name = vim.api.nvim_buf_get_name(buffer)
  return name ~= '' and not name:match('^%a[%w+.-]*://') and vim.fn.isdirectory(name) == 0
end

--- The project around the working directory, or else around the file.
---@param buffer integer
---@return string
function M.root(buffer)
  local markers, directory = { { '.bufmate', '.git' } }, vim.fn.getcwd()
  -- A draft's files lie in bufmate's state folder, which is no project.
  local may_lead_to_root = M.is_file(buffer) and not require('bufmate.draft_buffers').name_of(buffer)
  return vim.fs.root(directory, markers) or may_lead_to_root and vim.fs.root(buffer, markers) or directory
end

--- The server, also while it is starting.
---@return vim.lsp.Client?
function M.running()
  for _, client in ipairs(vim.lsp.get_clients({ name = NAME, _uninitialized = true })) do
    if not client:is_stopped() then
      return client
    end
  end
end

---@return vim.lsp.Client? client
---@return string? failure
local function start()
  local config = vim.deepcopy(vim.lsp.config[NAME])
  if type(config.cmd) == 'table' and vim.fn.executable(config.cmd[1]) == 0 then
    return nil, config.cmd[1] .. ' is not on PATH; see :checkhealth bufmate'
  end
  if type(config.root_dir) ~= 'string' then
    config.root_dir = M.root(vim.api.nvim_get_current_buf())
  end
  local id = vim.lsp.start(config, { attach = false, reuse_client = config.reuse_client, silent = true })
  return id and vim.lsp.get_client_by_id(id), NOT_STARTED
end

---@param buffer integer
---@param may_start? boolean start the server for it, if the user has enabled it
function M.attach(buffer, may_start)
  if M.is_file(buffer) then
    local client = M.running() or may_start and vim.lsp.is_enabled(NAME) and start()
    if client then
      vim.lsp.buf_attach_client(buffer, client.id)
    end
  end
end

--- Starts the server if need be, and waits until it takes requests.
---@param on_failure fun(message: string)
---@return vim.lsp.Client?
local function ready(on_failure)
  local client, failure = M.running(), nil
  if not client then
    client, failure = start()
  end
  if not client then
    return on_failure(assert(failure))
  end
  vim.wait(TIMEOUT_MS, function()
    return client.initialized or client:is_stopped()
  end, 5)
  if not client.initialized then
    return on_failure(NOT_STARTED)
  end
  return client
end

---@param params table
---@return table
local function as_object(params)
  return next(params) and params or vim.empty_dict()
end

---@param method string
---@param params table
---@param on_result? fun(result: any)
---@param on_failure? fun(message: string)
local function request(method, params, on_result, on_failure)
  local fail = on_failure or notify.warn
  local function on_reply(failure, result)
    if failure then
      fail(failure.message)
    elseif on_result then
      on_result(M.without_nulls(result))
    end
  end
  local client = ready(fail)
  ---@diagnostic disable-next-line: param-type-mismatch
  if client and not client:request(method, as_object(params), on_reply) then
    fail('the server has ended')
  end
end

--- Failures are shown to the user, unless `on_failure` takes them.
---@param method string without `bufmate/`
---@param params table
---@param on_result? fun(result: any)
---@param on_failure? fun(message: string)
function M.request(method, params, on_result, on_failure)
  request('bufmate/' .. method, params, on_result, on_failure)
end

--- Like `request`, for one of the server's commands.
---@param command string
---@param arguments any[]
---@param on_result? fun(result: any)
---@param on_failure? fun(message: string)
function M.execute(command, arguments, on_result, on_failure)
  request('workspace/executeCommand', { command = command, arguments = arguments }, on_result, on_failure)
end

--- Waits for the result. A picker that opened later would take keys meant for something else.
---@param method string without `bufmate/`
---@param params table
---@return any result nil after a failure, which is shown
function M.fetch(method, params)
  local client = ready(notify.warn)
  if not client then
    return nil
  end
  ---@diagnostic disable-next-line: param-type-mismatch
  local reply, failure = client:request_sync('bufmate/' .. method, as_object(params), TIMEOUT_MS)
  if not reply or reply.err then
    return notify.warn(reply and reply.err.message or ('the server did not answer: %s'):format(failure))
  end
  return M.without_nulls(reply.result)
end

return M
