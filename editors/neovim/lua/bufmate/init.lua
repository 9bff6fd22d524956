-- The public Lua interface. See `:help bufmate-lua`.

local M = {}

--- Sends `text` and leaves the focus where it is. Without text, goes to the prompt.
---@param text? string
---@param context? bufmate.Context what the message is about; the current file by default
function M.ask(text, context)
  local panel = require('bufmate.panel')
  if not text or text == '' then
    return panel.focus(context)
  end
  panel.show()
  require('bufmate.chat').send(text, context or require('bufmate.context').current())
end

--- What the agent is doing or waiting for; empty when there is nothing to tell.
---@return string
function M.statusline()
  ---@type bufmate.State?
  local state = package.loaded['bufmate.state']
  if not state then
    return ''
  end
  local first = state.approvals[1]
  local activity = first and (require('bufmate.approvals').is_draft(first) and 'draft to review' or 'waiting for you')
    or state.retry and 'retrying'
    or state.running and 'working'
    or #state.hunks > 0 and ('%d to review'):format(#state.hunks)
    or #state.tasks > 0 and ('%d running'):format(#state.tasks)
  local others = require('bufmate.other_chats').tally()
  activity = activity and others and activity .. ' · ' .. others or activity or others
  return activity and 'bufmate: ' .. activity or ''
end

return M
