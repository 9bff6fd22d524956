-- Corrects what Neovim tells the server about a buffer. Its changes take every line to end in a newline, it gives an
-- empty buffer one too, and it reports no change to 'endofline'.

local buffers = require('bufmate.buffers')
local final_newline = require('bufmate.final_newline')

local M = {}

local DID_CHANGE = 'textDocument/didChange'

--- What the server was last told of an open buffer.
---@class bufmate.Told
---@field has_final_newline boolean
---@field fits_changes boolean whether Neovim's next changes refer to that very text

--- Must run before the client opens any buffer.
---@param client vim.lsp.Client
function M.watch(client)
  local notify = client.notify
  local told = {} ---@type table<string, bufmate.Told>

  ---@param buffer integer
  local function report_final_newline(buffer)
    local uri = vim.api.nvim_buf_is_loaded(buffer) and vim.uri_from_bufnr(buffer)
    if not uri or not told[uri] or client:is_stopped() then
      return
    end
    final_newline.follow_undo(buffer)
    local is_present = final_newline.is_present(buffer)
    if told[uri].has_final_newline ~= is_present then
      told[uri] = { has_final_newline = is_present, fits_changes = false }
      notify(client, DID_CHANGE, {
        textDocument = { uri = uri, version = buffers.version(buffer) },
        contentChanges = { { text = buffers.text(buffer) } },
      })
    end
  end
  -- A change is reported while its undo or edit is still under way.
  local report_later = vim.schedule_wrap(report_final_newline)

  ---@param method string
  ---@param params table
  local function correct(method, params)
    local uri = params.textDocument.uri
    if method == 'textDocument/didClose' then
      told[uri] = nil
    elseif method == 'textDocument/didSave' then
      report_final_newline(vim.uri_to_bufnr(uri))
    else
      local buffer = vim.uri_to_bufnr(uri)
      local is_present = final_newline.is_present(buffer)
      if method == DID_CHANGE and not (is_present and told[uri] and told[uri].fits_changes) then
        params.contentChanges = { { text = buffers.text(buffer) } }
      elseif method == 'textDocument/didOpen' and not is_present then
        params.textDocument.text = buffers.text(buffer)
      end
      told[uri] = { has_final_newline = is_present, fits_changes = is_present }
      report_later(buffer)
    end
  end

  ---@diagnostic disable-next-line: duplicate-set-field
  function client:notify(method, params)
    if vim.startswith(method, 'textDocument/did') then
      correct(method, params)
    end
    return notify(self, method, params)
  end

  vim.api.nvim_create_autocmd('OptionSet', {
    group = vim.api.nvim_create_augroup('bufmate.text_sync', {}),
    pattern = 'endofline',
    callback = function()
      report_later(vim.api.nvim_get_current_buf())
    end,
  })
end

return M
