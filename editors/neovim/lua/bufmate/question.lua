-- How a waiting request looks in the chat.

local Canvas = require('bufmate.canvas')
local approvals = require('bufmate.approvals')
local blocks = require('bufmate.blocks')
local checks = require('bufmate.checks')
local choices = require('bufmate.choices')
local draft_review = require('bufmate.draft_review')
local keys = require('bufmate.keys')
local state = require('bufmate.state')

local M = {}

local NAMED_FILES = 6
local RISK_GROUPS = { low = 'BufmateOk', medium = 'BufmateWarning', high = 'BufmateError' }

--- About how many rows the files and the keys take beneath the diff.
local TAIL_ROWS = 6

--- For the line beneath a request whose start is off the screen.
---@param approval bufmate.Approval
---@return bufmate.Piece[]
function M.overflow(approval)
  return {
    { '↑ Scroll up for all of: ', 'BufmateWarning' },
    { approval.title, 'BufmateUser' },
    { approvals.place(), 'BufmateMuted' },
  }
end

---@param approval bufmate.Approval
---@return bufmate.Piece[]? none for a draft that the rules have nothing against
function M.risk(approval)
  if approvals.is_draft(approval) and approval.risk == 'low' then
    return nil
  end
  local reason = approval.reason ~= '' and ': ' .. approval.reason or ''
  return { { approval.risk .. ' risk', RISK_GROUPS[approval.risk] }, { reason } }
end

---@param canvas bufmate.Canvas
---@param approval bufmate.Approval
---@param width integer
local function draw_keys(canvas, approval, width)
  local is_seen = state.seen == approval.approvalId
  local offered = choices.of(approval)
  -- The two ways to reject share a line, where Enter takes the one that can be called off.
  local with_reason = approval.kind ~= 'question' and table.remove(offered) or nil
  for index, choice in ipairs(offered) do
    local pieces, pick = { { '  ' }, unpack(choices.pieces(choice, is_seen)) }, choice.pick
    if with_reason and index == #offered then
      pieces, pick =
        vim.list_extend(pieces, { { '  ' }, unpack(choices.pieces(with_reason, is_seen)) }), with_reason.pick
    end
    canvas:line(pieces, function()
      -- The drawing can be a frame behind.
      if state.seen == approval.approvalId then
        pick()
      end
    end)
  end

  local filetype, hints = vim.bo.filetype, {}
  local function hint(key, label)
    table.insert(hints, choices.pieces({ key = key, label = label }, is_seen))
  end
  if filetype == 'bufmate' then
    for _, choice in ipairs(checks.choices(approval)) do
      hint(choice.key, choice.label)
    end
    if approvals.is_draft(approval) then
      hint('e', 'Edit file')
    end
    if approval.newText or approval.files then
      hint('s', 'Side by side')
      hint('d', 'Drop hunk')
    end
    if approval.files then
      hint('D', 'Drop file')
    end
  else
    -- The keys above do nothing where the user is, so say what does.
    hint(filetype == 'bufmate_prompt' and 'Shift-Tab' or keys.hint('chat'), 'to use these keys')
    local action = approval.kind == 'question' and 'answer' or approval.kind ~= 'wait' and 'approve'
    if action and filetype ~= 'bufmate_prompt' then
      local does = action == 'answer' and 'from here' or approvals.is_draft(approval) and 'accepts' or 'allows'
      hint(keys.hint(action), does)
    end
  end
  canvas:flow(hints, width, '  ')
end

---@param canvas bufmate.Canvas
---@param approval bufmate.Approval
local function draw_remarks(canvas, approval)
  for _, pieces in ipairs(checks.remarks(approval)) do
    canvas:line({ { '  ' }, unpack(pieces) })
  end
end

---@param canvas bufmate.Canvas
---@param approval bufmate.Approval
local function draw_detail(canvas, approval)
  local lines = Canvas.split(approval.detail)
  canvas.detail = { above = #canvas.lines, count = #lines }
  for _, line in ipairs(lines) do
    local name = approval.kind == 'edit' and line:match('^=== (.*)')
    local group = approval.kind == 'edit' and blocks.diff_group(line) or nil
    canvas:line({ { '  ' }, { name or line, group } })
  end
end

---@param canvas bufmate.Canvas
---@param width integer
---@param height integer
---@return boolean
local function overflows(canvas, width, height)
  local rows = TAIL_ROWS
  for _, line in ipairs(vim.list_slice(canvas.lines, 2, height + 1)) do
    rows = rows + math.ceil(vim.fn.strdisplaywidth(line) / width)
  end
  return rows > height
end

---@param canvas bufmate.Canvas
---@param approval bufmate.Approval
---@param width integer
---@param height integer
local function draw_body(canvas, approval, width, height)
  local has_remarks = #checks.remarks(approval) > 0
  if has_remarks then
    draw_remarks(canvas, approval)
    canvas:line({ { '  ' } })
  end
  draw_detail(canvas, approval)
  local is_long = overflows(canvas, width, height)
  local has_files = approval.files and #approval.files > 1
  if approval.kind ~= 'edit' or has_files or has_remarks then
    canvas:line({ { '  ' } })
  end
  if approval.files and has_files then
    -- The first files are often off the screen when the choices are on it.
    local names = vim.tbl_map(function(file)
      return vim.fs.basename(file.path)
    end, vim.list_slice(approval.files, 1, NAMED_FILES))
    local more = #approval.files > #names and (' and %d more'):format(#approval.files - #names) or ''
    canvas:line({ { '  Files: ' }, { table.concat(names, ', '), 'BufmateFile' }, { more } })
  end
  if is_long then
    -- Nobody should accept without having seen the results.
    draw_remarks(canvas, approval)
  end
end

--- Draws the risk and the keys.
---@param approval bufmate.Approval
---@param width integer
---@return bufmate.Canvas
local function tail(approval, width)
  local canvas, risk = Canvas.new(), M.risk(approval)
  if risk and approval.kind ~= 'question' and approval.kind ~= 'wait' then
    canvas:line({ { '  ' }, unpack(risk) })
  elseif risk and approval.reason ~= '' then
    canvas:line({ { '  ' .. approval.reason } })
  end
  if approval.has_rejected_hunks then
    canvas:line({ { '  Hunks that you have rejected stay out.', 'BufmateWarning' } })
  end

  draw_keys(canvas, approval, width)
  return canvas
end

---@param canvas bufmate.Canvas
---@param approval bufmate.Approval
---@param width integer
---@param height integer
function M.draw(canvas, approval, width, height)
  local origin = approval.chatId ~= state.chat_id and ' (in another chat)' or ''
  local place = { approvals.place() .. origin, 'BufmateMuted' }
  canvas:line({ { '  ' .. approval.title, 'BufmateUser' }, place })
  local beneath = tail(approval, width)
  if approvals.is_draft(approval) then
    draft_review.draw(canvas, approval, width, height - canvas:height(width) - beneath:height(width))
  else
    draw_body(canvas, approval, width, height)
  end
  canvas:append(beneath)
  canvas:bar(0, approval.risk == 'high' and 'BufmateError' or 'BufmateWarning')
end

return M
