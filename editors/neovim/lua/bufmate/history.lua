-- A walk through the project's earlier messages, for Up and Down in the prompt.

local server = require('bufmate.server')

local M = {}

--- The draft, and then the messages from the newest on. Changes to any of them last until the walk ends.
---@type string[]?
local entries
local index = 1

--- The text to show in place of `text`, or nil at either end.
---@param step 1|-1 1 goes back in time
---@param text string what the prompt holds
---@return string?
function M.step(step, text)
  if index == 1 and step == 1 then
    local result = server.fetch('chat/history', {})
    entries = result and vim.list_extend({ text }, result.prompts)
  end
  if not entries or not entries[index + step] then
    return nil
  end
  entries[index], index = text, index + step
  return entries[index]
end

--- The text that a recalled message covers.
---@return string
function M.covered()
  return index > 1 and entries and entries[1] or ''
end

function M.reset()
  entries, index = nil, 1
end

return M
