-- Opens, saves and reloads files for the server, without prompts or messages.

local final_newline = require('bufmate.final_newline')

local M = {}

--- Runs `action` with more items in a global option.
---@param option string
---@param addition string
---@param action fun()
local function with_more(option, addition, action)
  local before = vim.go[option]
  vim.opt_global[option]:append(addition)
  local ok, failure = pcall(action)
  vim.go[option] = before
  if not ok then
    error(failure, 0)
  end
end

---@param buffer integer
---@param command string
local function run_in(buffer, command)
  -- `A` keeps another Neovim's swap file from raising a prompt.
  with_more('shortmess', 'A', function()
    vim.api.nvim_buf_call(buffer, function()
      vim.cmd('silent keepalt keepjumps ' .. command)
    end)
  end)
end

---@param action fun(buffer: integer, context: lsp.HandlerContext)
---@return fun(params: { uri: string }, context: lsp.HandlerContext): any, lsp.ResponseError?
local function request(action)
  return function(params, context)
    local ok, failure = pcall(action, vim.uri_to_bufnr(params.uri), context)
    if ok then
      return vim.NIL
    end
    return nil, vim.lsp.rpc_response_error(vim.lsp.protocol.ErrorCodes.RequestFailed, M.reason(failure))
  end
end

--- An error without the Lua position and traceback around it.
---@param failure any
---@return string
function M.reason(failure)
  local text = tostring(failure)
  return text:match('E%d+: [^\n]*') or text:match('[^\n]*')
end

--- The version that language servers were last told.
---@param buffer integer
---@return integer
function M.version(buffer)
  return vim.lsp.util.buf_versions[buffer]
end

--- What ends a line, before any swap of CR and LF.
---@param buffer integer
---@return string
function M.newline(buffer)
  return vim.bo[buffer].fileformat == 'dos' and '\r\n' or '\n'
end

--- Between a file's text and a buffer's, where 'fileformat' is "mac". There, a line holds each LF as a CR.
---@param text string
---@return string
function M.swap_cr_and_lf(text)
  return (text:gsub('[\r\n]', { ['\r'] = '\n', ['\n'] = '\r' }))
end

--- The text as `M.save` writes it.
---@param buffer integer
---@return string
function M.text(buffer)
  local newline = M.newline(buffer)
  local lines = vim.api.nvim_buf_get_lines(buffer, 0, -1, true)
  local text = table.concat(lines, newline) .. (final_newline.is_present(buffer) and newline or '')
  return vim.bo[buffer].fileformat == 'mac' and M.swap_cr_and_lf(text) or text
end

--- Neovim reopens a reloaded file under a version that it has used before, which would let a stale edit through.
---@param client vim.lsp.Client
function M.version_reloads(client)
  local group = vim.api.nvim_create_augroup('bufmate.versions', {})
  local reported = {} ---@type table<integer, true>
  vim.api.nvim_create_autocmd('LspAttach', {
    group = group,
    callback = function(event)
      reported[event.buf] = reported[event.buf] or event.data.client_id == client.id or nil
    end,
  })
  vim.api.nvim_create_autocmd('BufReadPre', {
    group = group,
    callback = function(event)
      if reported[event.buf] then
        vim.lsp.util.buf_versions[event.buf] = vim.api.nvim_buf_get_changedtick(event.buf) + 1
      end
    end,
  })
end

--- Whether a file with other text has the buffer's name.
---@param buffer integer
---@return boolean
function M.differs_from_file(buffer)
  local path = vim.api.nvim_buf_get_name(buffer)
  return vim.api.nvim_buf_is_loaded(buffer)
    and vim.fn.filereadable(path) == 1
    and vim.fn.readblob(path) ~= M.text(buffer)
end

---@param buffer integer
---@param client_id integer
function M.load(buffer, client_id)
  if not vim.api.nvim_buf_is_loaded(buffer) then
    with_more('shortmess', 'A', function()
      vim.cmd(('silent call bufload(%d)'):format(buffer))
    end)
  end
  if not vim.lsp.buf_attach_client(buffer, client_id) then
    error('Neovim could not load the file', 0)
  end
end

M.open = request(function(buffer, context)
  M.load(buffer, context.client_id)
end)

M.save = request(function(buffer)
  if not vim.api.nvim_buf_is_loaded(buffer) then
    error('the file is not open', 0)
  end
  local path = vim.api.nvim_buf_get_name(buffer)
  if vim.bo[buffer].readonly or vim.uv.fs_stat(path) and vim.fn.filewritable(path) == 0 then
    error('the file is read-only', 0)
  elseif vim.b[buffer].bufmate_has_taken_name and vim.uv.fs_stat(path) then
    error('the buffer was renamed to a file that has other text, which only `:write!` may replace', 0)
  end
  -- Formatters run on BufWritePre. The server has compared the disk's text, so `!` only skips a prompt about its time.
  with_more('eventignore', 'BufWritePre', function()
    final_newline.preserving(buffer, function()
      run_in(buffer, 'lockmarks write! ++p')
    end)
  end)
end)

M.reload = request(function(buffer, context)
  if not vim.api.nvim_buf_is_loaded(buffer) then
    return
  elseif vim.bo[buffer].modified then
    error('the buffer has unsaved changes', 0)
  elseif not vim.uv.fs_stat(vim.api.nvim_buf_get_name(buffer)) then
    error('the file no longer exists', 0)
  end

  local views = {}
  for _, window in ipairs(vim.fn.win_findbuf(buffer)) do
    views[window] = vim.api.nvim_win_call(window, vim.fn.winsaveview)
  end
  local tick = vim.api.nvim_buf_get_changedtick(buffer)
  -- :checktime keeps other servers attached, unlike :edit, but it prompts about a file that has just appeared.
  -- It also keeps a buffer's only line if that is blank.
  local is_blank = vim.deep_equal(vim.api.nvim_buf_get_lines(buffer, 0, 2, false), { '' })
  if not vim.b[buffer].bufmate_unwritten and not is_blank then
    local autoread = vim.api.nvim_get_option_value('autoread', { buf = buffer })
    -- 'autoread' would keep the old encoding and line endings, and this choice detects them again.
    vim.bo[buffer].autoread = false
    local chooser = vim.api.nvim_create_autocmd('FileChangedShell', {
      buffer = buffer,
      callback = function()
        vim.v.fcs_choice = 'edit'
      end,
    })
    pcall(run_in, buffer, 'checktime ' .. buffer)
    vim.api.nvim_del_autocmd(chooser)
    run_in(buffer, autoread == nil and 'set autoread<' or autoread and 'setlocal autoread' or 'setlocal noautoread')
  end
  if vim.api.nvim_buf_get_changedtick(buffer) == tick then
    run_in(buffer, 'edit')
  end
  for window, view in pairs(views) do
    vim.api.nvim_win_call(window, function()
      vim.fn.winrestview(view)
    end)
  end
  M.load(buffer, context.client_id)
end)

return M
