-- The files and hunks of a waiting edit: where each is in its diff, and how to leave one out.

local Canvas = require('bufmate.canvas')
local notify = require('bufmate.notify')
local server = require('bufmate.server')

local M = {}

--- Adjacent changed lines of a diff.
---@class bufmate.Run
---@field row integer its first line in the approval's `detail`
---@field old { line: integer, lines: string[] } `line` is one-based
---@field new { line: integer, lines: string[] }

---@class bufmate.Section : bufmate.FileChange
---@field name string
---@field row integer its first line in the approval's `detail`
---@field runs bufmate.Run[]

--- One section for each file, in the order of the diff.
---@param approval bufmate.Approval
---@return bufmate.Section[]
function M.sections(approval)
  local sections = {} ---@type bufmate.Section[]
  local function begin(file, name, row)
    table.insert(sections, vim.tbl_extend('force', file, { name = name, row = row, runs = {} }))
  end
  if not approval.files and not approval.newText then
    return sections
  elseif not approval.files then
    local file = { path = approval.path, change = 'edit', oldText = approval.oldText, newText = approval.newText }
    begin(file, vim.fn.fnamemodify(approval.path, ':.'), 1)
  end

  local old, new = 1, 1
  local run ---@type bufmate.Run?
  for row, line in ipairs(Canvas.split(approval.detail)) do
    local sign, file = line:sub(1, 1), approval.files and approval.files[#sections + 1]
    local old_start, new_start = line:match('^@@ %-(%d+)%S* %+(%d+)')
    if file and vim.startswith(line, '=== ') then
      begin(file, line:sub(5), row)
      run = nil
    elseif old_start then
      old, new, run = math.max(tonumber(old_start) or 1, 1), math.max(tonumber(new_start) or 1, 1), nil
    elseif (sign == '-' or sign == '+') and #sections > 0 then
      if not run then
        run = { row = row, old = { line = old, lines = {} }, new = { line = new, lines = {} } }
        table.insert(sections[#sections].runs, run)
      end
      table.insert(sign == '-' and run.old.lines or run.new.lines, line:sub(2))
      old, new = old + (sign == '-' and 1 or 0), new + (sign == '+' and 1 or 0)
    elseif sign ~= '\\' then
      old, new, run = old + 1, new + 1, nil
    end
  end
  return sections
end

--- What a line of the approval's `detail` belongs to. The lines around a run count as its own.
---@param approval bufmate.Approval
---@param row integer
---@return bufmate.Section?
---@return bufmate.Run?
function M.at(approval, row)
  local section = vim.iter(M.sections(approval)):rfind(function(candidate)
    return candidate.row <= row
  end)
  local nearest, least = nil, math.huge
  for _, run in ipairs(section and section.runs or {}) do
    local distance = math.max(run.row - row, row - (run.row + #run.old.lines + #run.new.lines - 1), 0)
    if distance < least then
      nearest, least = run, distance
    end
  end
  return section, nearest
end

--- The text decides before the line does, because the user's typing moves a hunk and not the diff.
---@param approval bufmate.Approval
---@param section bufmate.Section
---@param run bufmate.Run
---@return bufmate.Hunk?
local function hunk_of(approval, section, run)
  local path, found, least = vim.fn.resolve(section.path), nil, math.huge
  for _, hunk in ipairs(require('bufmate.review').latest_hunks()) do
    if hunk.approvalId == approval.approvalId and vim.fn.resolve(vim.uri_to_fname(hunk.uri)) == path then
      local offset = run.old.line - 1 - hunk.startLine
      local is_same = vim.deep_equal(Canvas.split(hunk.oldText), run.old.lines)
        and vim.deep_equal(Canvas.split(hunk.newText), run.new.lines)
      local overlaps = offset <= hunk.lineCount and -offset <= #run.old.lines
      local distance = is_same and math.abs(offset) or overlaps and 1e9 + math.abs(offset) or math.huge
      if distance < least then
        found, least = hunk, distance
      end
    end
  end
  return found
end

--- Leaves out one run, or without one the whole file.
---@param approval bufmate.Approval
---@param section bufmate.Section
---@param run? bufmate.Run
function M.leave_out(approval, section, run)
  local params = { decision = 'reject' }
  if run and section.change == 'edit' then
    local hunk = hunk_of(approval, section, run)
    if not hunk then
      return notify.warn('this hunk is decided already')
    end
    params.hunkId = hunk.id
  else
    params.uri = vim.uri_from_fname(section.path)
  end
  -- The server takes requests in any order, so an approval on the next key could overtake this one.
  server.fetch('review/decide', params)
  require('bufmate.approvals').mark_as_partly_rejected(approval.approvalId)
end

return M
