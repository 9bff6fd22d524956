-- The answers that a request offers, and their keys in the chat and the diff.

local approvals = require('bufmate.approvals')
local checks = require('bufmate.checks')
local notify = require('bufmate.notify')
local state = require('bufmate.state')

local M = {}

--- What grants more than this one request takes Shift, and no key that starts Insert mode by habit.
local DECISION_KEYS = { once = 'y', edits = 'E', chat = 'C', always = 'P', all = '!' }
local KEYS = 'yECP!nXrco123456789'

---@class bufmate.Choice
---@field key? string
---@field label string
---@field rule? string
---@field pick fun()

---@param approval bufmate.Approval
---@return bufmate.Choice[]
function M.of(approval)
  local list, reject_label, last_rule = {}, 'Reject', nil
  local function offer(key, label, action, decision, text)
    local function pick()
      action(approval, decision, text)
    end
    table.insert(list, { key = key, label = label, pick = pick })
    return list[#list]
  end

  if approval.kind == 'question' then
    for index, option in ipairs(approval.options or {}) do
      offer(index <= 9 and tostring(index) or nil, option, approvals.send, 'once', option)
    end
    offer('r', 'Write an answer', approvals.send_with_input, 'once')
  end
  for _, choice in ipairs(approval.choices) do
    if choice.decision == 'deny' then
      reject_label = choice.label
    elseif approval.kind ~= 'question' then
      local offered = offer(DECISION_KEYS[choice.decision], choice.label, approvals.send, choice.decision)
      offered.rule, last_rule = choice.rule and choice.rule == last_rule and 'same rule' or choice.rule, choice.rule
    end
  end
  local is_draft = approvals.is_draft(approval)
  -- `n` repeats a search in the diff, which must not discard a draft.
  offer(is_draft and 'X' or 'n', reject_label, approvals.send, 'deny')
  if approval.kind ~= 'question' then
    offer('r', is_draft and 'Reply' or 'Reject, and say why', approvals.send_with_input, 'deny')
  end
  return list
end

--- The key, the label and then the rule. They are dim until the key would be taken.
---@param choice { key?: string, label: string, rule?: string }
---@param is_seen boolean
---@return bufmate.Piece[]
function M.pieces(choice, is_seen)
  return {
    { choice.key or '▸', is_seen and 'BufmateKey' or 'BufmateMuted' },
    { ' ' .. choice.label, not is_seen and 'BufmateMuted' or nil },
    { choice.rule and ' · ' .. choice.rule or '', 'BufmateMuted' },
  }
end

--- Maps a key that keeps its usual meaning, such as yanking, whenever `find` has nothing for it to do.
---@param buffer integer
---@param key string
---@param description string
---@param find fun(): fun()?
function M.map_when(buffer, key, description, find)
  local plug, action = ('<Plug>(bufmate-key-%s)'):format(key), nil
  vim.keymap.set('n', plug, function()
    assert(action)()
  end, { buffer = buffer })
  vim.keymap.set('n', key, function()
    -- After a count or a register, the key is part of another command.
    action = vim.v.count == 0 and not vim.v.register:match('%w') and find() or nil
    -- The other keys would only report that the buffer is read-only.
    return action and plug or key:match('[yEen%d]') and key or ''
  end, { buffer = buffer, expr = true, nowait = true, desc = description })
end

---@param buffer integer
---@param is_at fun(approval_id: string): boolean whether this buffer has the user at that request
function M.map(buffer, is_at)
  for key in KEYS:gmatch('.') do
    M.map_when(buffer, key, 'Answer the request', function()
      local approval = state.approvals[1]
      local choice = approval
        and is_at(approval.approvalId)
        and vim.iter(vim.list_extend(M.of(approval), checks.choices(approval))):find(function(candidate)
          return candidate.key == key
        end)
      if choice and state.seen ~= approval.approvalId then
        return function()
          notify.warn('not answered: look at this request first, then answer again')
        end
      end
      return choice and choice.pick or nil
    end)
  end
end

return M
