-- Creates, moves and deletes files for the server, without prompts and without saving anything.

local buffers = require('bufmate.buffers')
local final_newline = require('bufmate.final_newline')

local M = {}

--- Leaves an existing file alone, whatever the options say.
---@param change lsp.CreateFile
function M.create(change)
  local path = vim.uri_to_fname(change.uri)
  -- Neovim prompts when a file appears beneath a loaded buffer. Saving creates that one.
  if vim.uv.fs_stat(path) or vim.fn.bufloaded(path) == 1 then
    if not (change.options and change.options.ignoreIfExists) then
      error('the file exists already', 0)
    end
    return
  end
  vim.fn.mkdir(vim.fs.dirname(path), 'p')
  local file, failure = vim.uv.fs_open(path, 'wx', tonumber('666', 8))
  if not file then
    error(failure, 0)
  end
  vim.uv.fs_close(file)
end

---@param change lsp.DeleteFile
---@param client_id integer
function M.delete(change, client_id)
  local path = vim.uri_to_fname(change.uri)
  local removed, failure, code = vim.uv.fs_unlink(path)
  if not removed and code ~= 'ENOENT' then
    error(failure, 0)
  end
  local buffer = vim.uri_to_bufnr(change.uri)
  local windows, original = vim.fn.win_findbuf(buffer), require('bufmate.draft_buffers').original_of(buffer)
  local successor = original and #windows > 0 and vim.fn.bufadd(original)
  if successor then
    buffers.load(successor, client_id)
    vim.bo[successor].buflisted = true
  end
  -- Deleting a buffer closes its windows, which would move the user.
  for _, window in ipairs(windows) do
    vim.api.nvim_win_call(window, function()
      vim.cmd('silent keepalt hide ' .. (successor and 'buffer ' .. successor or 'enew'))
    end)
  end
  vim.api.nvim_buf_delete(buffer, { force = true })
end

---@param old integer
---@param new integer
local function carry_over(old, new)
  local history = vim.fn.tempname()
  vim.api.nvim_buf_call(old, function()
    vim.cmd('silent! wundo ' .. vim.fn.fnameescape(history))
  end)
  final_newline.carry_over(old, new)
  if vim.bo[old].modified then
    local lines = final_newline.is_empty(old) and {} or vim.api.nvim_buf_get_lines(old, 0, -1, true)
    vim.api.nvim_buf_set_lines(new, 0, -1, true, lines)
  end
  -- A buffer that was never changed writes no history.
  if vim.uv.fs_stat(history) then
    vim.api.nvim_buf_call(new, function()
      vim.cmd('silent! rundo ' .. vim.fn.fnameescape(history))
    end)
  end
  vim.bo[new].buflisted = vim.bo[old].buflisted
  for _, window in ipairs(vim.fn.win_findbuf(old)) do
    vim.api.nvim_win_call(window, function()
      local view = vim.fn.winsaveview()
      vim.cmd('silent keepalt hide buffer ' .. new)
      vim.fn.winrestview(view)
    end)
  end
end

--- A renamed buffer would refuse `:write`, so a new one takes over its text, history and windows.
---@param change lsp.RenameFile
---@param client_id integer
function M.rename(change, client_id)
  local from, to = vim.uri_to_fname(change.oldUri), vim.uri_to_fname(change.newUri)
  if vim.uv.fs_lstat(to) or vim.fn.bufloaded(to) == 1 then
    error('the new name is taken', 0)
  end
  local old = vim.fn.bufloaded(from) == 1 and vim.uri_to_bufnr(change.oldUri) or nil
  local moved, failure = vim.uv.fs_rename(from, to)
  if not moved then
    error(failure, 0)
  end
  if old then
    local new = vim.uri_to_bufnr(change.newUri)
    buffers.load(new, client_id)
    carry_over(old, new)
    vim.api.nvim_buf_delete(old, { force = true })
  end
end

return M
