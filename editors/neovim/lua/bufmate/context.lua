-- What a message is about: the user's file, and perhaps some of its lines.

local server = require('bufmate.server')

local M = {}

--- The window that the user is editing in, also while the focus is in the chat.
---@return integer?
function M.editing_window()
  local windows = { vim.api.nvim_get_current_win(), vim.fn.win_getid(vim.fn.winnr('#')) }
  return vim.iter(vim.list_extend(windows, vim.api.nvim_tabpage_list_wins(0))):find(function(window)
    return window ~= 0 and vim.fn.win_gettype(window) == '' and vim.bo[vim.api.nvim_win_get_buf(window)].buftype == ''
  end)
end

--- Goes to that window, and makes one if there is none.
function M.enter_editing_window()
  local window = M.editing_window()
  if window then
    vim.api.nvim_set_current_win(window)
  else
    vim.cmd('topleft vnew')
  end
end

---@return bufmate.Context?
function M.current()
  local window = M.editing_window()
  local buffer = window and vim.api.nvim_win_get_buf(window)
  return buffer and server.is_file(buffer) and { uri = vim.uri_from_bufnr(buffer) } or nil
end

---@param first integer one-based
---@param last integer
---@return bufmate.Context?
function M.of_lines(first, last)
  local buffer = vim.api.nvim_get_current_buf()
  if not server.is_file(buffer) then
    return nil
  end
  local end_character = vim.str_utfindex(vim.fn.getline(last), 'utf-16')
  return {
    uri = vim.uri_from_bufnr(buffer),
    selection = {
      start = { line = first - 1, character = 0 },
      ['end'] = { line = last - 1, character = end_character },
    },
  }
end

---@param context bufmate.Context
---@return string
function M.describe(context)
  local name = context.uri and vim.fn.fnamemodify(vim.uri_to_fname(context.uri), ':t') or ''
  local selection = context.selection
  if not selection then
    return name
  end
  local first, last = selection.start.line + 1, selection['end'].line + math.min(selection['end'].character, 1)
  return last > first and ('%s:%d-%d'):format(name, first, last) or ('%s:%d'):format(name, first)
end

return M
