-- How a draft's review looks in the chat. Until the user expands it, it is cut to fit the window, so that a long diff
-- cannot push the summary, the checks and the files off the screen.

local Canvas = require('bufmate.canvas')
local blocks = require('bufmate.blocks')
local changes = require('bufmate.changes')
local checks = require('bufmate.checks')
local state = require('bufmate.state')

local M = {}

--- How much is shown of each part above the diff.
---@class bufmate.ReviewLimits
---@field summary number rows
---@field failed number last lines of a check that failed
---@field passed number last lines of a check that passed
---@field files number

---@type bufmate.ReviewLimits
local WHOLE = { summary = math.huge, failed = math.huge, passed = math.huge, files = math.huge }
---@type bufmate.ReviewLimits
local FOLDED = { summary = 0, failed = 0, passed = 0, files = 0 }
--- The first of these that fits the window is used.
---@type bufmate.ReviewLimits[]
local CUTS = {
  { summary = 10, failed = 10, passed = 3, files = 30 },
  { summary = 6, failed = 5, passed = 1, files = 12 },
  { summary = 3, failed = 3, passed = 1, files = 10 },
  { summary = 2, failed = 2, passed = 0, files = 5 },
  { summary = 1, failed = 1, passed = 0, files = 2 },
}
--- The line that stands for the rest of the diff, the gap above the keys, and the transcript's last line.
local SPARE_ROWS = 3

--- Expands the review, and puts the cursor on a line of its diff if one is given.
---@param approval bufmate.Approval
---@param row? integer
local function expand(approval, row)
  approval.extent = 'whole'
  require('bufmate.transcript').go_to_request(row)
end

---@param canvas bufmate.Canvas
---@param approval bufmate.Approval
---@param what string
---@param row? integer the line of the diff at which the hidden part starts
local function draw_fold(canvas, approval, what, row)
  canvas:line({ { ('  … %s (Enter shows them)'):format(what), 'BufmateMuted' } }, function()
    expand(approval, row)
  end)
end

---@param canvas bufmate.Canvas
---@param approval bufmate.Approval
---@param rows number
---@param width integer
local function draw_summary(canvas, approval, rows, width)
  local lines = rows > 0 and Canvas.split(vim.trim(approval.summary or '')) or {}
  for index, line in ipairs(lines) do
    local needed = Canvas.rows('  ' .. line, width)
    if needed > rows or needed == rows and index < #lines then
      local start = vim.fn.strcharpart(line, 0, math.floor(rows * Canvas.wrapped_width(width) - 4))
      return canvas:line({ { '  ' .. start }, { ' …', 'BufmateMuted' } }, function()
        expand(approval)
      end)
    end
    canvas:line({ { '  ' .. line } })
    rows = rows - needed
  end
end

---@param canvas bufmate.Canvas
---@param approval bufmate.Approval
---@param limits bufmate.ReviewLimits
local function draw_checks(canvas, approval, limits)
  for _, result in ipairs(approval.results or {}) do
    local function show_output()
      checks.show_output(result)
    end
    canvas:line({ { '  ' }, unpack(checks.pieces(result)) }, show_output)
    local lines = checks.last_lines(result)
    for index = math.max(#lines - limits[result.ok and 'passed' or 'failed'], 0) + 1, #lines do
      canvas:line({ { '    ' .. lines[index], 'BufmateMuted' } }, show_output)
    end
  end
  for _, note in ipairs(approval.notes or {}) do
    canvas:line({ { '  ' .. note, 'BufmateWarning' } })
  end
end

---@param canvas bufmate.Canvas
---@param approval bufmate.Approval
local function draw_other_commands(canvas, approval)
  local others = approval.otherCommands or {}
  if #others == 0 then
    return
  end
  local count = #others == 1 and '1 other command' or #others .. ' other commands'
  canvas:line({ { (approval.shows_commands and '  ▾ ' or '  ▸ ') .. count, 'BufmateMuted' } }, function()
    approval.shows_commands = not approval.shows_commands
    state.changed()
  end)
  for _, command in ipairs(approval.shows_commands and others or {}) do
    canvas:line({ { '    ' .. command, 'BufmateMuted' } })
  end
end

---@param sign string
---@param count integer?
---@return string
local function size(sign, count)
  return count and count > 0 and (' %s%d'):format(sign, count) or ''
end

---@param canvas bufmate.Canvas
---@param approval bufmate.Approval
---@param sections bufmate.Section[]
---@param limit number
local function draw_files(canvas, approval, sections, limit)
  for index, section in ipairs(sections) do
    if index > limit and index < #sections then
      return draw_fold(canvas, approval, ('%d more files'):format(#sections - limit))
    end
    canvas:line({
      { '  ' },
      { section.name, 'BufmateFile' },
      { size('+', section.added), 'BufmateAdded' },
      { size('-', section.removed), 'BufmateRemoved' },
    }, function()
      expand(approval, section.row)
    end)
    canvas.sections[#canvas.lines] = section
  end
end

--- Draws what comes above the diff.
---@param approval bufmate.Approval
---@param sections bufmate.Section[]
---@param limits bufmate.ReviewLimits
---@param width integer
---@return bufmate.Canvas
local function head(approval, sections, limits, width)
  local canvas = Canvas.new()
  local function gap()
    if #canvas.lines > 0 and limits.passed > 0 then
      canvas:line({ { '  ' } })
    end
  end
  draw_summary(canvas, approval, limits.summary, width)
  gap()
  draw_checks(canvas, approval, limits)
  if limits ~= FOLDED then
    draw_other_commands(canvas, approval)
    gap()
    draw_files(canvas, approval, sections, limits.files)
    gap()
  end
  return canvas
end

---@param canvas bufmate.Canvas
---@param approval bufmate.Approval
---@param rows number how many the diff may take
---@param width integer
local function draw_diff(canvas, approval, rows, width)
  local lines = Canvas.split(approval.detail)
  canvas.detail = { above = #canvas.lines, count = 0 }
  for index, line in ipairs(lines) do
    rows = rows - (rows < math.huge and Canvas.rows('  ' .. line, width) or 0)
    if rows < 0 then
      local what = index == 1 and '%d lines of diff' or '%d more lines of diff'
      return draw_fold(canvas, approval, what:format(#lines - index + 1), index)
    end
    canvas:line({ { '  ' }, { line:match('^=== (.*)') or line, blocks.diff_group(line) } })
    canvas.detail.count = index
  end
end

--- Whether the chat's last message is the summary, and stays in view above a review of which all is shown.
---@param approval bufmate.Approval
---@param width integer
---@param spare integer the rows that are left for the summary and the diff
---@return boolean
local function is_summary_in_view(approval, width, spare)
  local last = state.blocks[#state.blocks]
  if not (last and approval.summary and vim.trim(last.text) == vim.trim(approval.summary)) then
    return false
  end
  return vim.iter(Canvas.split(approval.summary .. '\n' .. approval.detail)):all(function(line)
    spare = spare - Canvas.rows('  ' .. line, width)
    return spare > 0
  end)
end

--- Draws all between the title and the keys.
---@param canvas bufmate.Canvas
---@param approval bufmate.Approval
---@param width integer
---@param rows integer how many the title and the keys leave
function M.draw(canvas, approval, width, rows)
  local sections, room = changes.sections(approval), rows - SPARE_ROWS
  local above = head(approval, sections, vim.tbl_extend('force', WHOLE, { summary = 0 }), width)
  local candidates = approval.extent == 'folded' and { FOLDED }
    or is_summary_in_view(approval, width, room - above:height(width)) and {}
    or approval.extent == 'whole' and { WHOLE }
    or CUTS
  for _, limits in ipairs(candidates) do
    above = head(approval, sections, limits, width)
    if above:height(width) <= room then
      break
    end
  end
  canvas:append(above)
  local diff_rows = ({ whole = math.huge, folded = 0 })[approval.extent] or room - above:height(width)
  draw_diff(canvas, approval, diff_rows, width)
  canvas:line({ { '  ' } })
  if approval.extent == 'whole' and #canvas.lines > rows then
    -- Nobody should accept without having seen the results.
    draw_checks(canvas, approval, FOLDED)
  end
end

return M
