-- Tells the server when `:file` or `:saveas` gives a buffer another name.

local M = {}

---@param client vim.lsp.Client
---@param is_open fun(uri: string): boolean whether the server has that document
function M.report_changes(client, is_open)
  local group = vim.api.nvim_create_augroup('bufmate.names', {})
  local old_uris = {} ---@type table<integer, string>
  -- For a buffer that has unsaved text or whose file has moved, the name under which the server knows its edits.
  local origins = {} ---@type table<integer, string>

  --- A name that another file has is the buffer's only once the user has replaced that file.
  ---@param buffer integer
  local function report_rename(buffer)
    local origin, uri = origins[buffer], vim.uri_from_bufnr(buffer)
    if origin and is_open(uri) and not vim.b[buffer].bufmate_has_taken_name then
      origins[buffer] = nil
      if origin ~= uri then
        client:notify('workspace/didRenameFiles', { files = { { oldUri = origin, newUri = uri } } })
      end
    end
  end

  --- The old name is closed last, because that tells the server that its unsaved text is discarded.
  ---@param buffer integer
  local function reopen(buffer)
    local old = old_uris[buffer]
    if is_open(old) and old ~= vim.uri_from_bufnr(buffer) and vim.lsp.buf_is_attached(buffer, client.id) then
      local has_work_to_follow = vim.bo[buffer].modified or not vim.uv.fs_stat(vim.uri_to_fname(old))
      origins[buffer] = origins[buffer] or has_work_to_follow and old or nil
      vim.lsp.buf_detach_client(buffer, client.id)
      require('bufmate.server').attach(buffer, false)
      report_rename(buffer)
      client:notify('textDocument/didClose', { textDocument = { uri = old } })
    end
  end

  ---@param event string
  ---@param action fun(buffer: integer)
  local function on(event, action)
    vim.api.nvim_create_autocmd(event, {
      group = group,
      callback = function(fired)
        action(fired.buf)
      end,
    })
  end
  on('BufFilePre', function(buffer)
    old_uris[buffer] = vim.uri_from_bufnr(buffer)
  end)
  on('BufFilePost', reopen)
  on('BufWritePost', report_rename)
  on('BufUnload', function(buffer)
    origins[buffer] = nil
  end)
end

return M
