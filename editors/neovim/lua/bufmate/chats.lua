-- The project's stored chats.

local Canvas = require('bufmate.canvas')
local chat = require('bufmate.chat')
local context = require('bufmate.context')
local notify = require('bufmate.notify')
local panel = require('bufmate.panel')
local server = require('bufmate.server')
local state = require('bufmate.state')

local M = {}

---@return bufmate.ChatSummary[]?
local function stored()
  local result = server.fetch('chat/list', {})
  return result and result.chats
end

---@return string[]
function M.ids()
  return vim.tbl_map(function(summary)
    return summary.chatId
  end, stored() or {})
end

--- Acts on the chat with this id, or on one that the user picks.
---@param id string
---@param title string
---@param action fun(summary: bufmate.ChatSummary)
---@param offered? bufmate.ChatAction lists only the chats that this can be done to
local function choose(id, title, action, offered)
  local chats = stored()
  if not chats then
    return
  elseif id ~= '' then
    for _, summary in ipairs(chats) do
      if summary.chatId == id then
        return action(summary)
      end
    end
    return notify.warn('this project has no chat ' .. id)
  end
  chats = vim.tbl_filter(function(summary)
    return vim.list_contains(summary.actions, offered or 'open')
  end, chats)
  if #chats == 0 then
    return notify.info(offered and ('there is no chat to %s'):format(offered) or 'this project has no chats yet')
  end
  vim.ui.select(chats, {
    prompt = title,
    format_item = function(summary)
      local current = summary.chatId == state.chat_id and ' (current)' or ''
      local updated = summary.updated:sub(1, 16):gsub('T', ' ')
      return ('%s  %s%s · %s'):format(updated, summary.title, current, summary.summary)
    end,
  }, function(summary)
    if summary then
      action(summary)
    end
  end)
end

---@param id string
function M.resume(id)
  choose(id, 'Resume a chat:', function(summary)
    panel.show()
    chat.resume(summary.chatId)
  end)
end

---@param id string
---@param action bufmate.ChatAction
function M.act(id, action)
  choose(id, ('Which chat to %s:'):format(action), function(summary)
    require('bufmate.other_chats').act(summary, action)
  end, action)
end

---@param title string
function M.rename(title)
  local id = chat.required_id()
  ---@param text string?
  local function rename(text)
    if text and text ~= '' then
      server.request('chat/rename', { chatId = id, title = text }, function()
        notify.info('renamed to ' .. text)
        state.title = state.chat_id == id and text or state.title
        state.changed()
      end)
    end
  end
  if id and title == '' then
    vim.ui.input({ prompt = 'Title: ' }, rename)
  elseif id then
    rename(title)
  end
end

--- Writes to a new file, or without one opens a new buffer.
---@param file string
function M.export(file)
  local id = chat.required_id()
  local exported = id and server.fetch('chat/export', { chatId = id })
  if not exported then
    return
  end
  local lines, path = Canvas.split(exported.markdown), vim.fs.normalize(file)
  if file == '' then
    context.enter_editing_window()
    vim.cmd.new()
    vim.api.nvim_buf_set_lines(0, 0, -1, true, lines)
    vim.bo.filetype = 'markdown'
  elseif vim.uv.fs_stat(path) then
    notify.warn(file .. ' exists already')
  elseif pcall(vim.fn.writefile, lines, path) then
    notify.info('exported to ' .. file)
  else
    notify.warn('cannot write ' .. file)
  end
end

---@param summary bufmate.ChatSummary
---@param with_draft? boolean
local function delete(summary, with_draft)
  server.request('chat/delete', { chatId = summary.chatId, withDraft = with_draft }, function()
    if state.chat_id == summary.chatId then
      chat.leave()
    end
    notify.info('deleted ' .. summary.title)
  end, function(message)
    if with_draft or not vim.startswith(message, 'this chat has a draft') then
      notify.warn(message)
    elseif vim.fn.confirm('This chat has a draft. Delete that too?', '&Yes\n&No', 2) == 1 then
      delete(summary, true)
    end
  end)
end

---@param id string
function M.delete(id)
  choose(id, 'Delete a chat:', function(summary)
    if vim.fn.confirm(('Delete "%s" for good?'):format(summary.title), '&Yes\n&No', 2) == 1 then
      delete(summary)
    end
  end)
end

return M
