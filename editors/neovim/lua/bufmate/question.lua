-- How a waiting request looks in the chat.

local Canvas = require('bufmate.canvas')
local approvals = require('bufmate.approvals')
local blocks = require('bufmate.blocks')
local choices = require('bufmate.choices')
local keys = require('bufmate.keys')
local state = require('bufmate.state')

local M = {}

local NAMED_FILES = 6
local RISK_GROUPS = { low = 'BufmateOk', medium = 'BufmateWarning', high = 'BufmateError' }

--- The lines of the drawing above the first of `detail`.
M.HEAD_LINES = 1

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
---@return bufmate.Piece[]
function M.risk(approval)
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
      hint(keys.hint(action), action == 'answer' and 'from here' or 'allows')
    end
  end
  canvas:flow(hints, width, '  ')
end

---@param canvas bufmate.Canvas
---@param approval bufmate.Approval
---@param width integer
function M.draw(canvas, approval, width)
  local origin = approval.chatId ~= state.chat_id and ' (in another chat)' or ''
  local place = { approvals.place() .. origin, 'BufmateMuted' }
  canvas:line({ { '  ' .. approval.title, 'BufmateUser' }, place })
  for _, line in ipairs(Canvas.split(approval.detail)) do
    local name = approval.kind == 'edit' and line:match('^=== (.*)')
    local group = approval.kind == 'edit' and blocks.diff_group(line) or nil
    canvas:line({ { '  ' }, { name or line, group } })
  end
  if approval.kind ~= 'edit' then
    canvas:line({ { '  ' } })
  elseif approval.files and #approval.files > 1 then
    -- The first files are often off the screen when the choices are on it.
    local names = vim.tbl_map(function(file)
      return vim.fs.basename(file.path)
    end, vim.list_slice(approval.files, 1, NAMED_FILES))
    local more = #approval.files > #names and (' and %d more'):format(#approval.files - #names) or ''
    canvas:line({ { '  ' } })
    canvas:line({ { '  Files: ' }, { table.concat(names, ', '), 'BufmateFile' }, { more } })
  end
  if approval.kind ~= 'question' and approval.kind ~= 'wait' then
    canvas:line({ { '  ' }, unpack(M.risk(approval)) })
  elseif approval.reason ~= '' then
    canvas:line({ { '  ' .. approval.reason } })
  end
  if approval.has_rejected_hunks then
    canvas:line({ { '  Hunks that you have rejected stay out.', 'BufmateWarning' } })
  end

  draw_keys(canvas, approval, width)
  canvas:bar(0, approval.risk == 'high' and 'BufmateError' or 'BufmateWarning')
end

return M
