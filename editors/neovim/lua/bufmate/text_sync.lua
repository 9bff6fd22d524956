-- Reports a buffer's changes to the server. Neovim's own reports give every buffer a final newline, miss a change to
-- its options or its name, and go wrong when one blank line remains.

local buffers = require('bufmate.buffers')
local final_newline = require('bufmate.final_newline')
local names = require('bufmate.names')

local M = {}

--- The shape of the text that the server has.
---@class bufmate.Shape
---@field line_count integer
---@field has_final_newline boolean
---@field fileformat string

--- A change as `on_lines` tells it: the rows from `first` up to `old_end` now reach up to `new_end`.
---@class bufmate.ChangedRows
---@field first integer
---@field old_end integer
---@field new_end integer

---@param buffer integer
---@return bufmate.Shape
local function shape_of(buffer)
  return {
    line_count = vim.api.nvim_buf_line_count(buffer),
    has_final_newline = final_newline.is_present(buffer),
    fileformat = vim.bo[buffer].fileformat,
  }
end

--- Whole lines where every line ends in a newline and their count adds up, and otherwise the whole text.
---@param buffer integer
---@param before bufmate.Shape
---@param now bufmate.Shape
---@param rows? bufmate.ChangedRows
---@return lsp.TextDocumentContentChangeEvent
local function describe_change(buffer, before, now, rows)
  local are_alike = before.has_final_newline and now.has_final_newline and before.fileformat == now.fileformat
  -- For the server, only an LF ends a line.
  are_alike = are_alike and now.fileformat ~= 'mac'
  if not (rows and are_alike and now.line_count - before.line_count == rows.new_end - rows.old_end) then
    return { text = buffers.text(buffer) }
  end
  local lines = vim.api.nvim_buf_get_lines(buffer, rows.first, rows.new_end, false)
  table.insert(lines, '')
  return {
    range = { start = { line = rows.first, character = 0 }, ['end'] = { line = rows.old_end, character = 0 } },
    text = table.concat(lines, buffers.newline(buffer)),
  }
end

--- Must run before the client opens any buffer.
---@param client vim.lsp.Client
function M.take_over(client)
  client.server_capabilities.textDocumentSync.change = vim.lsp.protocol.TextDocumentSyncKind.None
  local notify = client.notify
  local reported = {} ---@type table<string, bufmate.Shape>
  local is_watched = {} ---@type table<integer, true>

  ---@param buffer integer
  ---@param version integer
  ---@param rows? bufmate.ChangedRows
  local function report(buffer, version, rows)
    local uri = vim.uri_from_bufnr(buffer)
    local before, now = reported[uri], shape_of(buffer)
    if before and (rows or not vim.deep_equal(before, now)) and not client:is_stopped() then
      reported[uri] = now
      notify(client, 'textDocument/didChange', {
        textDocument = { uri = uri, version = version },
        contentChanges = { describe_change(buffer, before, now, rows) },
      })
    end
  end

  ---@param buffer integer
  local function report_options(buffer)
    if is_watched[buffer] then
      final_newline.update(buffer)
      report(buffer, buffers.version(buffer))
    end
  end
  -- Neovim tells of a change while its undo or reload is still under way.
  local report_later = vim.schedule_wrap(report_options)

  ---@param buffer integer
  local function watch(buffer)
    is_watched[buffer] = is_watched[buffer]
      or vim.api.nvim_buf_attach(buffer, false, {
        on_lines = function(_, _, tick, first, old_end, new_end)
          report(buffer, tick, { first = first, old_end = old_end, new_end = new_end })
          report_later(buffer)
          return client:is_stopped()
        end,
        -- Without this, a reload would end the watch.
        on_reload = function() end,
        on_detach = function()
          is_watched[buffer] = nil
        end,
      })
      or nil
  end

  ---@diagnostic disable-next-line: duplicate-set-field
  function client:notify(method, params)
    local document = params and params.textDocument
    if method == 'textDocument/didOpen' then
      local buffer = vim.uri_to_bufnr(document.uri)
      final_newline.follow_earlier_writes(buffer)
      document.text, reported[document.uri] = buffers.text(buffer), shape_of(buffer)
      watch(buffer)
      report_later(buffer)
    elseif method == 'textDocument/didSave' then
      report_options(vim.uri_to_bufnr(document.uri))
    elseif method == 'textDocument/didClose' then
      -- A renamed buffer is detached under a name that the server has never seen.
      if not reported[document.uri] then
        return true
      end
      reported[document.uri] = nil
    end
    return notify(self, method, params)
  end

  local group = vim.api.nvim_create_augroup('bufmate.text_sync', {})
  vim.api.nvim_create_autocmd('OptionSet', {
    group = group,
    pattern = { 'endofline', 'fileformat' },
    callback = function()
      report_later(vim.api.nvim_get_current_buf())
    end,
  })
  -- This is the first event after a write under `:noautocmd`, or from an autocommand that is not nested.
  vim.api.nvim_create_autocmd('SafeState', {
    group = group,
    callback = function()
      for buffer in pairs(is_watched) do
        if vim.api.nvim_buf_is_loaded(buffer) and not vim.bo[buffer].endofline then
          report_options(buffer)
        end
      end
    end,
  })
  names.report_changes(client, function(uri)
    return reported[uri] ~= nil
  end)
end

return M
