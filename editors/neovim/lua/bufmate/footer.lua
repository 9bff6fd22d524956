-- The end of the chat: what waits for the user, or else what the agent is doing.

local Canvas = require('bufmate.canvas')
local approvals = require('bufmate.approvals')
local blocks = require('bufmate.blocks')
local state = require('bufmate.state')

local M = {}

local RISK_GROUPS = { low = 'BufmateOk', medium = 'BufmateWarning', high = 'BufmateError' }

---@class bufmate.Choice
---@field label string
---@field command string
---@field pick fun()

---@param approval bufmate.Approval
---@return bufmate.Choice[]
local function choices(approval)
  local list, reject_label = {}, 'Reject'
  local function offer(label, command, action, ...)
    local arguments = { ... }
    local function pick()
      action(approval, unpack(arguments))
    end
    table.insert(list, { label = label, command = command, pick = pick })
  end

  if approval.kind == 'question' then
    for _, option in ipairs(approval.options or {}) do
      offer(option, '', approvals.send, 'once', option)
    end
    offer('Write an answer', ':Bufmate answer {text}', approvals.send_with_input, 'once')
  end
  for _, choice in ipairs(approval.choices) do
    if choice.decision == 'deny' then
      reject_label = choice.label
    elseif approval.kind ~= 'question' then
      local command = ':Bufmate approve' .. (choice.decision == 'once' and '' or ' ' .. choice.decision)
      offer(choice.label, command, approvals.send, choice.decision)
    end
  end
  offer(reject_label, ':Bufmate reject [reason]', approvals.send_with_input, 'deny')
  if approval.newText then
    offer('See side by side', ':Bufmate diff', require('bufmate.diff').open)
  end
  return list
end

---@param canvas bufmate.Canvas
---@param approval bufmate.Approval
---@param width integer
local function draw_approval(canvas, approval, width)
  local origin = approval.chatId ~= state.chat_id and ' (in another chat)' or ''
  canvas:line({ { '  ' .. approval.title, 'BufmateUser' }, { origin, 'BufmateMuted' } })
  canvas:line({ { '  ' } })
  for _, line in ipairs(Canvas.split(approval.detail)) do
    canvas:line({ { '  ' .. line, approval.kind == 'edit' and blocks.diff_group(line) or nil } })
  end
  canvas:line({ { '  ' } })
  if approval.kind ~= 'question' and approval.kind ~= 'wait' then
    local reason = approval.reason ~= '' and ': ' .. approval.reason or ''
    canvas:line({ { ('  %s risk'):format(approval.risk), RISK_GROUPS[approval.risk] }, { reason } })
  elseif approval.reason ~= '' then
    canvas:line({ { '  ' .. approval.reason } })
  end

  local is_seen = state.seen == approval.approvalId
  for _, choice in ipairs(choices(approval)) do
    local label = '  ▸ ' .. choice.label
    local room = width - vim.fn.strdisplaywidth(label) - #choice.command - 1
    local command = is_seen and choice.command or ''
    local action = is_seen and choice.pick or nil
    local pieces = { { label, is_seen and 'BufmateChoice' or 'BufmateMuted' } }
    if room < 2 and choice.command ~= '' then
      canvas:line(pieces, action)
      pieces, room = {}, math.max(width - #choice.command - 1, 2)
    end
    table.insert(pieces, { choice.command ~= '' and (' '):rep(room) .. command or '', 'BufmateMuted' })
    canvas:line(pieces, action)
  end
  if #state.approvals > 1 then
    canvas:line({ { ('  %d more waiting'):format(#state.approvals - 1), 'BufmateMuted' } })
  end
  canvas:bar(0, approval.risk == 'high' and 'BufmateError' or 'BufmateWarning')
end

---@param width integer
---@return bufmate.Canvas
function M.draw(width)
  local canvas, retry = Canvas.new(), state.retry
  if state.approvals[1] then
    draw_approval(canvas, state.approvals[1], width)
  elseif retry then
    local seconds = math.ceil((retry.due - vim.uv.now()) / 1000)
    local when = seconds > 0 and ('in %d s'):format(seconds) or 'now'
    canvas:line({ { ('Retrying %s (attempt %d): %s'):format(when, retry.attempt, retry.reason), 'BufmateWarning' } })
  elseif state.running then
    canvas:line({ { 'Working…  :Bufmate stop', 'BufmateMuted' } })
  elseif #state.hunks > 0 then
    local count = #state.hunks == 1 and '1 change' or #state.hunks .. ' changes'
    canvas:line({ { count .. ' to review', 'BufmateChanged' }, { '  :Bufmate review', 'BufmateMuted' } }, function()
      require('bufmate.review').list()
    end)
  elseif #state.blocks == 0 then
    canvas:line({ { 'Ask about your code, or for a change.' } })
    canvas:line({})
    for _, tip in ipairs({
      { '@path', 'mentions a file' },
      { '/', 'lists commands' },
      { ':help bufmate', 'has the rest' },
    }) do
      canvas:line({ { ('%-15s'):format(tip[1]), 'BufmateChoice' }, { tip[2], 'BufmateMuted' } })
    end
  end
  return canvas
end

return M
