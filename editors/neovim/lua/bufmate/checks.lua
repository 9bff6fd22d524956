-- A draft's checks: how their results read, and what the user can do about them.

local Canvas = require('bufmate.canvas')
local notify = require('bufmate.notify')
local server = require('bufmate.server')
local state = require('bufmate.state')

local M = {}

local NOT_RUN = 'not run yet'
local MARKS = { passed = { '✓ ', 'BufmateOk' }, failed = { '✗ ', 'BufmateError' } }
local UNKNOWN_MARK = { '? ', 'BufmateWarning' }

---@param result bufmate.CommandResult
---@return 'passed'|'failed'|'outdated'|'running'|'not run'
local function verdict(result)
  if result.running then
    return 'running'
  elseif result.outcome == NOT_RUN then
    return 'not run'
  end
  return result.outdated and 'outdated' or result.ok and 'passed' or 'failed'
end

--- Such as "1 failed, 2 passed".
---@param approval bufmate.Approval
---@return string
function M.tally(approval)
  local verdicts, parts = vim.tbl_map(verdict, approval.results or {}), {}
  for _, name in ipairs({ 'failed', 'outdated', 'running', 'not run', 'passed' }) do
    local count = vim.fn.count(verdicts, name)
    parts[#parts + 1] = count > 0 and ('%d %s'):format(count, name) or nil
  end
  return #parts > 0 and table.concat(parts, ', ') or 'not tested'
end

--- For a 'winbar', which stays in view while the user is deep in the diff or edits a file of the draft.
---@return string
function M.status()
  local review = vim.iter(state.approvals):find(require('bufmate.approvals').is_draft)
  return review and review.results and 'Checks: ' .. M.tally(review) or ''
end

---@param result bufmate.CommandResult
---@return bufmate.Piece[]
function M.pieces(result)
  local name = verdict(result)
  local mark = MARKS[name] or UNKNOWN_MARK
  local outcome = name == 'running' and 'running…'
    or name == 'outdated' and ('outdated: %s, but %s'):format(result.outcome, result.outdated)
    or result.outcome
  return { mark, { result.command }, { ' · ' .. outcome, mark[2] } }
end

--- One line for each result and note.
---@param approval bufmate.Approval
---@return bufmate.Piece[][]
function M.remarks(approval)
  local lines = vim.tbl_map(M.pieces, approval.results or {})
  for _, note in ipairs(approval.notes or {}) do
    table.insert(lines, { { note, 'BufmateWarning' } })
  end
  return lines
end

--- An outdated result has none, because they would be read as being about the draft as it is now.
---@param result bufmate.CommandResult
---@return string[]
function M.last_lines(result)
  return result.outdated and {} or Canvas.split(result.lastLines or '')
end

--- Shows the whole output in a new window, at its end.
---@param result bufmate.CommandResult
function M.show_output(result)
  local file = result.output and io.open(result.output, 'rb')
  if not file then
    return notify.warn('no output is kept of ' .. result.command)
  end
  local lines = Canvas.split(file:read('*a'))
  file:close()
  local buffer, origin = require('bufmate.scratch').showing(lines), vim.api.nvim_get_current_win()
  local window = vim.api.nvim_open_win(buffer, true, { split = 'above', win = -1, style = 'minimal' })
  vim.wo[window][0].winbar = (' Output of %s%%<%%= q closes '):format(
    result.command:gsub('%s+', ' '):gsub('%%', '%%%%')
  )
  vim.api.nvim_win_set_cursor(window, { math.max(#lines, 1), 0 })
  vim.keymap.set('n', 'q', function()
    vim.cmd.close()
    pcall(vim.api.nvim_set_current_win, origin)
  end, { buffer = buffer, nowait = true, desc = 'Close the output' })
end

---@param results bufmate.CommandResult[]
local function pick_output(results)
  if #results == 1 then
    return M.show_output(results[1])
  end
  vim.ui.select(results, {
    prompt = 'Show the output of:',
    format_item = function(result)
      return M.pieces(result)[1][1] .. result.command
    end,
  }, function(result)
    if result then
      M.show_output(result)
    end
  end)
end

--- What a review offers besides its answers.
---@param approval bufmate.Approval
---@return bufmate.Choice[]
function M.choices(approval)
  local list, results = {}, approval.tool == 'Draft' and approval.results or {}
  local function offer(key, label, text)
    local function pick()
      server.request('chat/send', { chatId = approval.chatId, text = text })
    end
    table.insert(list, { key = key, label = label, pick = pick })
  end
  if vim.iter(results):any(function(result)
    return result.outdated ~= nil
  end) then
    offer('!', 'Accept without waiting', '/accept now')
  end
  if #results > 0 then
    offer('c', 'Check again', '/check')
  end
  local with_output = vim.tbl_filter(function(result)
    return result.output ~= nil
  end, results)
  if #with_output > 0 then
    local function pick()
      pick_output(with_output)
    end
    table.insert(list, { key = 'o', label = 'Output', pick = pick })
  end
  if approval.canKeepChecks then
    offer('P', 'Keep checks for the project', '/check keep')
  end
  return list
end

return M
