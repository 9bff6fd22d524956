-- How messages and tool calls look.

local Canvas = require('bufmate.canvas')
local markdown = require('bufmate.markdown')
local state = require('bufmate.state')

local M = {}

local FOLDED_LINES = { output = 6, diff = 16, reasoning = 3 }
local DIFF_GROUPS = { ['+'] = 'BufmateAdded', ['-'] = 'BufmateRemoved', ['@'] = 'BufmateMuted', ['='] = 'BufmateFile' }

---@param line string
---@return string?
function M.diff_group(line)
  return DIFF_GROUPS[line:sub(1, 1)]
end

--- Roughly what a terminal would leave of a command's colours and progress bars.
---@param text string
---@return string[]
local function output_lines(text)
  return vim.tbl_map(function(line)
    return (line:gsub('\27%[[%d;?]*%a', ''):gsub('\r+$', ''):gsub('.*\r', ''))
  end, Canvas.split(text))
end

---@param block bufmate.Block
---@return fun()
local function toggler(block)
  return function()
    block.expanded, block.drawn = not block.expanded, nil
    state.changed()
  end
end

--- A diff keeps its start when folded, and anything else its end.
---@param canvas bufmate.Canvas
---@param block bufmate.Block
---@param lines string[]
---@param kind 'output'|'diff'|'reasoning'
local function foldable(canvas, block, lines, kind)
  local toggle, limit = toggler(block), FOLDED_LINES[kind]
  local hidden = (block.expanded or #lines <= limit + 1) and 0 or #lines - limit
  local function ellipsis()
    if hidden > 0 then
      canvas:line({ { ('  … %d more lines (Enter shows them)'):format(hidden), 'BufmateMuted' } }, toggle)
    end
  end
  if kind == 'diff' then
    for index = 1, #lines - hidden do
      canvas:line({ { '  ' .. lines[index], M.diff_group(lines[index]) } }, toggle)
    end
    ellipsis()
  else
    ellipsis()
    for index = hidden + 1, #lines do
      canvas:line({ { '  ' .. lines[index], 'BufmateMuted' } }, toggle)
    end
  end
end

---@param block bufmate.Block
---@param canvas bufmate.Canvas
local function tool(block, canvas)
  local icon = block.ok == nil and { '● ', 'BufmateWarning' }
    or block.ok and { '✓ ', 'BufmateOk' }
    or { '✗ ', 'BufmateError' }
  local title = block.title ~= '' and ' ' .. block.title or ''
  local summary = block.summary and block.summary ~= '' and ' · ' .. block.summary or ''
  canvas:line({ icon, { block.tool, 'BufmateTool' }, { title }, { summary, 'BufmateMuted' } }, toggler(block))
  if block.diff then
    foldable(canvas, block, Canvas.split(block.diff), 'diff')
  end
  local is_worth_showing = not block.diff and (not block.ok or block.tool == 'Bash')
  if block.expanded or is_worth_showing then
    local lines = output_lines(block.text)
    -- The summary is on the first line already.
    if block.summary and (lines[#lines] == block.summary or lines[#lines] == ('[%s]'):format(block.summary)) then
      table.remove(lines)
    end
    foldable(canvas, block, lines, 'output')
  end
end

--- The commands that mend a failure and go on. Enter on one runs it.
---@param canvas bufmate.Canvas
---@param setting string what to do in the settings first, if anything
local function next_steps(canvas, setting)
  local steps = { { ':Bufmate settings', setting }, { ':Bufmate continue', 'Go on from here' } }
  for _, step in ipairs(vim.list_slice(steps, setting == '' and 2 or 1)) do
    canvas:line({ { ('  %-19s'):format(step[1]), 'BufmateKey' }, { step[2] } }, function()
      vim.cmd(step[1])
    end)
  end
end

---@param canvas bufmate.Canvas
local function no_model(canvas)
  canvas:line({ { 'No model is set up yet.', 'BufmateWarning' } })
  next_steps(canvas, 'Name a model and its key')
  canvas:line({ { 'Ollama, llama.cpp and LM Studio are found by themselves once they run.', 'BufmateMuted' } })
end

---@param block bufmate.Block
---@return bufmate.Canvas
function M.draw(block)
  if block.kind == 'text' then
    return markdown.draw(block)
  elseif block.kind == 'notice' or block.kind == 'warning' then
    return markdown.draw(block, block.kind == 'warning' and 'BufmateWarning' or 'BufmateMuted')
  end
  local canvas = Canvas.new()
  if block.kind == 'tool' then
    tool(block, canvas)
  elseif block.kind == 'no_model' then
    no_model(canvas)
  elseif block.kind == 'next_step' then
    next_steps(canvas, block.text)
  elseif block.kind == 'reasoning' then
    canvas:line({ { '◦ Reasoning', 'BufmateMuted' } }, toggler(block))
    foldable(canvas, block, Canvas.split(vim.trim(block.text)), 'reasoning')
  else
    local function edit()
      require('bufmate.panel').edit(block)
    end
    for _, line in ipairs(Canvas.split(block.text)) do
      canvas:line({ { '  ' .. line, block.is_replaced and 'BufmateMuted' or 'BufmateUser' } }, edit)
    end
    local attached = block.attached or { files = {} }
    local names = vim.list_extend({ attached.context }, attached.files)
    if names[1] then
      canvas:line({ { '  With ' .. table.concat(names, ', '), 'BufmateMuted' } }, edit)
    end
    if block.is_replaced then
      canvas:line({ { '  (replaced)', 'BufmateMuted' } })
    end
    canvas:bar(0, 'BufmateChoice')
  end
  return canvas
end

return M
