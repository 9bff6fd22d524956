-- Opens a file as a draft has it, for the user to edit.

local changes = require('bufmate.changes')
local context = require('bufmate.context')
local notify = require('bufmate.notify')
local server = require('bufmate.server')
local state = require('bufmate.state')

local M = {}

---@return bufmate.Approval?
local function waiting_review()
  return vim.iter(state.approvals):find(require('bufmate.approvals').is_draft)
end

---@return string
local function root()
  local client = server.running()
  return client and client.root_dir or vim.fn.getcwd()
end

--- The files that the waiting draft changes and does not delete, relative to the project.
---@return string[]
function M.names()
  local review, names = waiting_review(), {}
  for _, file in ipairs(review and review.files or {}) do
    local path = file.newPath or file.path
    names[#names + 1] = file.change ~= 'delete' and (vim.fs.relpath(vim.fn.resolve(root()), path) or path) or nil
  end
  return vim.list.unique(names)
end

---@param path string the file in the project
---@param line? integer
---@param enter_window? fun() goes to the window that is to show it
local function open(path, line, enter_window)
  local review = waiting_review()
  local chat_id = review and review.chatId or require('bufmate.chat').required_id()
  local copy = chat_id and server.fetch('draft/openFile', { chatId = chat_id, path = path })
  if not copy then
    return
  end
  (enter_window or context.enter_editing_window)()
  local buffer = vim.fn.bufadd(copy.path)
  vim.bo[buffer].buflisted = true
  vim.cmd("normal! m'")
  vim.cmd('silent hide buffer ' .. buffer)
  if line then
    vim.fn.cursor(line, 1)
    vim.cmd('normal! zv')
  end
end

--- Opens a file of the review.
---@param approval bufmate.Approval
---@param section bufmate.Section
---@param line? integer its first change by default
---@param enter_window? fun() goes to the window that is to show it
function M.open_section(approval, section, line, enter_window)
  if section.change == 'delete' then
    return notify.warn('the draft deletes this file')
  end
  -- The edits of a moved file are a section of their own, which may have the old name.
  local move = vim.iter(changes.sections(approval)):find(function(other)
    return other.path == section.path and other.newPath ~= nil
  end)
  open(move and move.newPath or section.path, line or section.runs[1] and section.runs[1].new.line, enter_window)
end

--- Opens the file with this name, or without one lets the user pick.
---@param name string relative to the project, or absolute
function M.open_named(name)
  if name ~= '' then
    local path = vim.fs.normalize(name == '%' and vim.fn.expand('%:p') or name, { expand_env = false })
    return open(vim.fn.isabsolutepath(path) == 1 and path or vim.fs.joinpath(root(), path))
  end
  local names = M.names()
  if #names == 0 then
    return notify.info('no draft with a file to edit is waiting')
  elseif #names == 1 then
    return M.open_named(names[1])
  end
  vim.ui.select(names, { prompt = 'Edit in the draft:' }, function(picked)
    if picked then
      M.open_named(picked)
    end
  end)
end

return M
