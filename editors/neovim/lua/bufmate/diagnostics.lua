-- Forwards other language servers' diagnostics, and tells whether they are about the latest text.

local buffers = require('bufmate.buffers')

local M = {}

local PULL = 'textDocument/diagnostic'
local POLL_MS = 25
--- Servers report in stages, such as syntax and then types.
local QUIET_MS = 300

--- The reports about one version of a buffer. Neovim does not tell who sent an empty one.
---@class bufmate.Reports
---@field version integer
---@field namespaces table<integer, true>
---@field empty integer
---@field latest integer

---@type table<integer, bufmate.Reports>
local reports = {}
--- The namespaces that have ever held a diagnostic. Some servers never report, so only these are waited for.
---@type table<integer, true>
local reporters = {}
local is_own_report = false

---@type lsp.Handler
function M.publish_own(...)
  is_own_report = true
  local ok, failure = pcall(vim.lsp.handlers['textDocument/publishDiagnostics'], ...)
  is_own_report = false
  assert(ok, failure)
end

---@param buffer integer
---@return bufmate.Reports?
local function current_reports(buffer)
  local found = reports[buffer]
  return found and found.version == buffers.version(buffer) and found or nil
end

function M.watch()
  vim.api.nvim_create_autocmd('DiagnosticChanged', {
    group = vim.api.nvim_create_augroup('bufmate.diagnostics', {}),
    callback = function(event)
      local first = event.data and event.data.diagnostics[1]
      if is_own_report or first and not vim.tbl_get(first, 'user_data', 'lsp') then
        return
      end
      local heard = current_reports(event.buf) or { version = buffers.version(event.buf), namespaces = {}, empty = 0 }
      if first then
        heard.namespaces[first.namespace], reporters[first.namespace] = true, true
      else
        heard.empty = heard.empty + 1
      end
      heard.latest = vim.uv.now()
      reports[event.buf] = heard
    end,
  })
end

---@param diagnostic lsp.Diagnostic
---@param buffer integer
local function located(diagnostic, buffer)
  return vim.tbl_extend('force', diagnostic, { uri = vim.uri_from_bufnr(buffer) })
end

---@param buffer integer?
---@param wanted fun(namespace: integer): boolean
---@return table[]
local function stored(buffer, wanted)
  local found = {}
  for _, diagnostic in ipairs(vim.diagnostic.get(buffer)) do
    local original = vim.tbl_get(diagnostic, 'user_data', 'lsp')
    if original and wanted(diagnostic.namespace) then
      table.insert(found, located(original, diagnostic.bufnr))
    end
  end
  return found
end

--- Lets Neovim go on while the request's coroutine waits.
local function pause()
  local thread = coroutine.running()
  vim.defer_fn(function()
    assert(coroutine.resume(thread))
  end, POLL_MS)
  coroutine.yield()
end

--- The servers that answer when asked. Neovim itself asks only about visible buffers.
---@class bufmate.Pull
---@field version integer
---@field items? lsp.Diagnostic[]

---@param pulls table<integer, bufmate.Pull> by client
---@param client vim.lsp.Client
---@param buffer integer
local function pull(pulls, client, buffer)
  local version = buffers.version(buffer)
  if pulls[client.id] and pulls[client.id].version == version then
    return
  end
  local asked = { version = version }
  pulls[client.id] = asked
  local params = {
    textDocument = { uri = vim.uri_from_bufnr(buffer) },
    identifier = vim.tbl_get(client.server_capabilities, 'diagnosticProvider', 'identifier'),
  }
  client:request(PULL, params, function(failure, result)
    asked.items = not failure and result and result.items or nil
  end, buffer)
end

---@param buffer integer
---@param clients vim.lsp.Client[]
---@param pulls table<integer, bufmate.Pull>
---@return boolean fresh
---@return boolean settled
local function progress(buffer, clients, pulls)
  local heard = current_reports(buffer)
  local anyone, unanswered, silent = heard ~= nil, false, 0
  for _, client in ipairs(clients) do
    local namespace = vim.lsp.diagnostic.get_namespace(client.id)
    if not client.initialized then
      unanswered = true
    elseif client:supports_method(PULL, buffer) then
      pull(pulls, client, buffer)
      anyone, unanswered = true, unanswered or not pulls[client.id].items
    elseif reporters[namespace] and not (heard and heard.namespaces[namespace]) then
      silent = silent + 1
    end
  end
  local fresh = anyone and not unanswered and silent <= (heard and heard.empty or 0)
  return fresh, fresh and (not heard or vim.uv.now() - heard.latest >= QUIET_MS)
end

---@param params { uri?: string, waitMs?: integer }
---@param context lsp.HandlerContext
---@return { fresh: boolean, diagnostics: table[] }
function M.collect(params, context)
  local own = vim.lsp.diagnostic.get_namespace(context.client_id)
  local buffer = params.uri and vim.uri_to_bufnr(params.uri)
  local deadline = vim.uv.now() + (params.waitMs or 0)
  local pulls, fresh = {}, false ---@type table<integer, bufmate.Pull>, boolean

  while buffer and vim.api.nvim_buf_is_loaded(buffer) do
    local others = vim.tbl_filter(function(client)
      return client.id ~= context.client_id
    end, vim.lsp.get_clients({ bufnr = buffer, _uninitialized = true }))
    if #others == 0 then
      break
    end
    local settled
    fresh, settled = progress(buffer, others, pulls)
    if settled or vim.uv.now() >= deadline then
      break
    end
    pause()
  end
  if buffer and not vim.api.nvim_buf_is_valid(buffer) then
    return { fresh = false, diagnostics = {} }
  end

  local found, superseded = {}, { [own] = true }
  for id, asked in pairs(pulls) do
    local client = vim.lsp.get_client_by_id(id)
    if client and asked.items then
      local identifier = vim.tbl_get(client.server_capabilities, 'diagnosticProvider', 'identifier')
      superseded[vim.lsp.diagnostic.get_namespace(id, true, identifier)] = true
      for _, diagnostic in ipairs(asked.items) do
        table.insert(found, located(diagnostic, buffer --[[@as integer]]))
      end
    end
  end
  vim.list_extend(
    found,
    stored(buffer, function(namespace)
      return not superseded[namespace]
    end)
  )
  return { fresh = fresh, diagnostics = found }
end

return M
