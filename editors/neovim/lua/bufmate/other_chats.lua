-- The chats that work out of view or have news, and what the user can do about each.

local server = require('bufmate.server')
local state = require('bufmate.state')

local M = {}

local SHOWN = 5
---@type table<bufmate.ChatAction, string>
local LABELS =
  { open = 'Open', stop = 'Stop', accept = 'Accept', discard = 'Discard', adapt = 'Hand the conflict back' }
local GROUPS = { waiting = 'BufmateWarning', failed = 'BufmateWarning', draft = 'BufmateChanged' }

---@param params { chats: bufmate.ChatSummary[] }
function M.on_changed(params)
  state.active_chats = params.chats
  state.changed()
end

---@return bufmate.ChatSummary[]
function M.list()
  return vim.tbl_filter(function(chat)
    return chat.chatId ~= state.chat_id
  end, state.active_chats)
end

---@param chat bufmate.ChatSummary
---@param action bufmate.ChatAction
function M.act(chat, action)
  if action == 'open' or action == 'accept' then
    require('bufmate.panel').show()
  end
  require('bufmate.transcript').follow()
  server.execute('bufmate.actOnChat', { chat.chatId, action })
end

---@param chat bufmate.ChatSummary
local function offer_actions(chat)
  if #chat.actions == 1 then
    return M.act(chat, chat.actions[1])
  end
  vim.ui.select(chat.actions, {
    prompt = chat.title .. ':',
    format_item = function(action)
      return LABELS[action]
    end,
  }, function(action)
    if action then
      M.act(chat, action)
    end
  end)
end

---@param canvas bufmate.Canvas
function M.draw(canvas)
  local chats = M.list()
  for _, chat in ipairs(vim.list_slice(chats, 1, SHOWN)) do
    local mark = { '◆ ', GROUPS[chat.state] or 'BufmateMuted' }
    canvas:line({ mark, { chat.title }, { ' · ' .. chat.summary, 'BufmateMuted' } }, function()
      offer_actions(chat)
    end)
    canvas.chats[#canvas.lines] = chat.chatId
  end
  if #chats > SHOWN then
    canvas:line({ { ('%d more in :Bufmate chats'):format(#chats - SHOWN), 'BufmateMuted' } })
  end
  if #chats > 0 then
    canvas:line({})
  end
end

--- For a status line, when the chat in view has nothing to tell.
---@return string?
function M.tally()
  local counts, parts = {}, {}
  for _, chat in ipairs(M.list()) do
    counts[chat.state] = (counts[chat.state] or 0) + 1
  end
  for _, kind in ipairs({ 'waiting', 'draft', 'failed', 'running' }) do
    parts[#parts + 1] = counts[kind] and ('%d %s'):format(counts[kind], kind)
  end
  return parts[1] and 'other chats: ' .. table.concat(parts, ', ')
end

return M
