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

--- The command appears once it would be accepted.
---@param canvas bufmate.Canvas
---@param choice bufmate.Choice
---@param is_seen boolean
---@param width integer
local function draw_choice(canvas, choice, is_seen, width)
  local action, group = is_seen and choice.pick or nil, is_seen and 'BufmateChoice' or 'BufmateMuted'
  local label, command = '  ▸ ' .. choice.label, is_seen and choice.command or ''
  local room = width - vim.fn.strdisplaywidth(label) - #choice.command - 1
  if choice.command == '' then
    canvas:line({ { label, group } }, action)
  elseif room >= 2 then
    canvas:line({ { label, group }, { (' '):rep(room) .. command, 'BufmateMuted' } }, action)
  elseif command:match('approve %a+') then
    -- Only the label tells how much this grants.
    canvas:line({ { label, group } }, action)
    canvas:line({ { '    ' .. command, 'BufmateMuted' } }, action)
  else
    canvas:line({ { is_seen and '  ▸ ' .. command or label, group } }, action)
  end
end

---@param canvas bufmate.Canvas
---@param width integer
---@return integer
local function screen_rows(canvas, width)
  local rows = 0
  for _, line in ipairs(canvas.lines) do
    rows = rows + math.max(math.ceil(vim.fn.strdisplaywidth(line) / width), 1)
  end
  return rows
end

---@param canvas bufmate.Canvas
---@param approval bufmate.Approval
---@param width integer
---@param height integer
local function draw_approval(canvas, approval, width, height)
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

  if approval.has_rejected_hunks then
    canvas:line({ { '  Hunks that you have rejected stay out.', 'BufmateWarning' } })
  end

  for _, choice in ipairs(choices(approval)) do
    draw_choice(canvas, choice, state.seen == approval.approvalId, width)
  end
  if #state.approvals > 1 then
    canvas:line({ { ('  %d more waiting'):format(#state.approvals - 1), 'BufmateMuted' } })
  end
  if screen_rows(canvas, width) >= height then
    canvas:line({ { '  ↑ Scroll up for all of: ', 'BufmateWarning' }, { approval.title, 'BufmateUser' } })
  end
  canvas:bar(0, approval.risk == 'high' and 'BufmateError' or 'BufmateWarning')
end

---@param width integer
---@param height integer
---@return bufmate.Canvas
function M.draw(width, height)
  local canvas, retry = Canvas.new(), state.retry
  if state.approvals[1] then
    draw_approval(canvas, state.approvals[1], width, height)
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
