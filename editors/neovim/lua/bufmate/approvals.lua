-- What waits for the user. Only the first entry is on show, and it can be answered only once it has been in view.

local keys = require('bufmate.keys')
local notify = require('bufmate.notify')
local rewrite = require('bufmate.rewrite')
local server = require('bufmate.server')
local state = require('bufmate.state')

local M = {}

--- An entry must be in view on two looks this far apart, so that a repeated key cannot answer the next one.
local LOOK_MS = 200
local looking = false
--- How many entries have left the queue since it was last empty.
local done = 0
--- The questions of the chats that are out of view, oldest first.
---@type bufmate.Approval[]
local elsewhere = {}

---@param approval bufmate.Approval?
---@return boolean
function M.is_draft(approval)
  return approval ~= nil and approval.tool == 'Draft'
end

---@param approval bufmate.Approval
---@return boolean
local function is_in_view(approval)
  -- A command that is half typed was meant for what was there before.
  if vim.fn.mode():match('^[cr]') or vim.fn.getcmdwintype() ~= '' then
    return false
  end
  local id = approval.approvalId
  return require('bufmate.transcript').shows(id) or require('bufmate.diff').shows(id) or rewrite.shows(approval)
end

---@param glimpsed string? the entry that was in view at the last look
local function look(glimpsed)
  local first = state.approvals[1]
  local in_view = first and is_in_view(first) and first.approvalId or nil
  if in_view and in_view == glimpsed then
    state.seen = in_view
    state.changed()
  end
  looking = first ~= nil and state.seen ~= first.approvalId
  if looking then
    vim.defer_fn(function()
      look(in_view)
    end, LOOK_MS)
  end
end

local function queue_changed()
  state.changed()
  if not looking then
    look(nil)
  end
end

---@param approval bufmate.Approval
---@return boolean
local function is_of_chat_in_view(approval)
  return approval.inAnyChat or approval.chatId == state.chat_id
end

---@param approval bufmate.Approval
local function enqueue(approval)
  local place = #state.approvals + 1
  -- A draft can wait for hours, and must not hide a question that holds up a turn.
  while not M.is_draft(approval) and M.is_draft(state.approvals[place - 1]) do
    place = place - 1
  end
  table.insert(state.approvals, place, approval)
  state.seen = place > 1 and state.seen or nil
  require('bufmate.diff').on_requested(approval)
  queue_changed()
end

--- Shows the questions of the chat that has come into view, and puts the others away.
function M.follow_chat()
  local earlier = elsewhere
  elsewhere = {}
  for _, approval in ipairs(state.approvals) do
    if not is_of_chat_in_view(approval) then
      M.resolved(approval.approvalId, 'left')
      table.insert(elsewhere, approval)
    end
  end
  for _, approval in ipairs(earlier) do
    if is_of_chat_in_view(approval) then
      enqueue(approval)
    else
      table.insert(elsewhere, approval)
    end
  end
end

---@param approval bufmate.Approval
function M.requested(approval)
  if not is_of_chat_in_view(approval) then
    return table.insert(elsewhere, approval)
  end
  enqueue(approval)
  if require('bufmate.transcript').window() then
    return
  elseif M.is_draft(approval) then
    local tally = require('bufmate.checks').tally(approval)
    notify.announce(('%s, %s: %s shows it'):format(approval.title, tally, keys.hint('chat')), vim.log.levels.INFO)
  elseif rewrite.owns(approval) and approval.newText then
    notify.info(('rewritten: %s accepts, %s rejects'):format(keys.hint('approve'), keys.hint('reject')))
  else
    local text = ('%s shows what is waiting for you: %s'):format(keys.hint('chat'), approval.title)
    -- Insert mode would wipe a plain message at once.
    if vim.fn.mode():match('^[iR]') then
      return notify.announce(text, vim.log.levels.WARN)
    end
    notify.warn(text)
  end
end

--- Something was left out of it or edited by hand, or its results have changed.
--- What remains has been seen if the whole was.
---@param approval bufmate.Approval
function M.changed(approval)
  for index, earlier in ipairs(elsewhere) do
    elsewhere[index] = earlier.approvalId == approval.approvalId and approval or earlier
  end
  for index, earlier in ipairs(state.approvals) do
    if earlier.approvalId == approval.approvalId then
      -- A draft's diff also changes when the user edits it.
      local has_shrunk = approval.detail ~= earlier.detail and not M.is_draft(approval)
      approval.has_rejected_hunks = earlier.has_rejected_hunks or has_shrunk
      approval.extent, approval.shows_commands = earlier.extent, earlier.shows_commands
      state.approvals[index] = approval
      require('bufmate.diff').on_changed(approval)
      state.changed()
    end
  end
end

--- Notes that the user has left something out of this entry.
---@param id string
function M.mark_as_partly_rejected(id)
  for _, approval in ipairs(state.approvals) do
    approval.has_rejected_hunks = approval.has_rejected_hunks or approval.approvalId == id
  end
  state.changed()
end

--- The answer to a command such as /changes goes above a waiting draft, whose diff would push it off the screen.
function M.fold_drafts()
  for _, approval in ipairs(state.approvals) do
    approval.extent = M.is_draft(approval) and 'folded' or nil
  end
end

--- Such as " · 2 of 5", or nothing for an entry that came alone.
---@return string
function M.place()
  local total = done + #state.approvals
  return total > 1 and (' · %d of %d'):format(done + 1, total) or ''
end

---@param id string
---@param resolution string
function M.resolved(id, resolution)
  local before = #state.approvals
  ---@param approval bufmate.Approval
  local function is_another(approval)
    return approval.approvalId ~= id
  end
  state.approvals, elsewhere = vim.tbl_filter(is_another, state.approvals), vim.tbl_filter(is_another, elsewhere)
  done = #state.approvals > 0 and done + before - #state.approvals or 0
  state.seen = state.seen ~= id and state.seen or nil
  require('bufmate.diff').on_resolved(id, resolution)
  queue_changed()
end

function M.withdraw_all()
  elsewhere = {}
  for _, approval in ipairs(state.approvals) do
    M.resolved(approval.approvalId, 'withdrawn')
  end
end

--- The entry that an answer would go to. If the user has not seen it, shows it instead.
---@return bufmate.Approval?
local function answerable()
  local first = state.approvals[1]
  local other = vim.iter(elsewhere):find(function(approval)
    return not M.is_draft(approval)
  end) or elsewhere[1]
  if not first and other then
    require('bufmate.panel').show()
    require('bufmate.chat').resume(other.chatId)
    return notify.warn('not answered: that is in another chat; look at it first, then answer again')
  elseif not first then
    return notify.info('nothing is waiting for an answer')
  elseif first.approvalId ~= state.seen then
    local hunk = rewrite.hunk(first)
    if not hunk then
      require('bufmate.panel').show()
    elseif not rewrite.shows(first) then
      require('bufmate.review').visit(hunk)
    end
    return notify.warn('not answered: look at this request first, then answer again')
  end
  return first
end

---@param approval bufmate.Approval
---@param decision bufmate.Decision
---@param reason string?
function M.send(approval, decision, reason)
  reason = reason ~= '' and reason or nil
  server.request('approval/answer', { approvalId = approval.approvalId, decision = decision, reason = reason })
  -- A doubled key must not answer twice.
  state.seen = state.seen ~= approval.approvalId and state.seen or nil
  queue_changed()
  require('bufmate.transcript').follow()
end

--- The ways to say yes to the entry on show.
---@return string[]
function M.decisions()
  local first, decisions = state.approvals[1], {}
  for _, choice in ipairs(first and first.choices or {}) do
    if choice.decision ~= 'deny' then
      table.insert(decisions, choice.decision)
    end
  end
  return decisions
end

---@param decision string
function M.approve(decision)
  local approval = answerable()
  if not approval then
    return
  elseif approval.kind == 'question' then
    notify.warn('this is a question: use :Bufmate answer {text}')
  elseif approval.kind == 'wait' then
    notify.warn('this cannot be approved: ' .. approval.detail)
  elseif not vim.list_contains(M.decisions(), decision) then
    notify.warn(('"%s" is not offered here; choose from: %s'):format(decision, table.concat(M.decisions(), ', ')))
  else
    M.send(approval, decision)
  end
end

---@param reason string
function M.reject(reason)
  local approval = answerable()
  if approval then
    M.send(approval, 'deny', reason)
  end
end

--- Lets the user write the answer or the reason. It goes to `approval` even if another is on show by then.
---@param approval bufmate.Approval
---@param decision bufmate.Decision
function M.send_with_input(approval, decision)
  -- An empty reply would discard a draft.
  local is_optional = decision == 'deny' and not M.is_draft(approval)
  local prompt = is_optional and 'Reason (optional): ' or decision == 'deny' and 'Reply: ' or 'Answer: '
  vim.ui.input({ prompt = prompt }, function(text)
    if text and (vim.trim(text) ~= '' or is_optional) then
      M.send(approval, decision, text)
    end
  end)
end

---@param text string
function M.answer(text)
  local approval = answerable()
  if not approval then
    return
  elseif approval.kind ~= 'question' then
    notify.warn('this is not a question: use :Bufmate approve or :Bufmate reject')
  elseif text == '' then
    M.send_with_input(approval, 'once')
  else
    M.send(approval, 'once', text)
  end
end

return M
