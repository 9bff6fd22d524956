-- Lists, visits, keeps and rejects the hunks under review.

local Canvas = require('bufmate.canvas')
local context = require('bufmate.context')
local marks = require('bufmate.marks')
local notify = require('bufmate.notify')
local server = require('bufmate.server')
local state = require('bufmate.state')

local M = {}

local NOTHING = 'there are no changes to review'

---@type integer?
local quickfix_id

---@return vim.quickfix.entry[]
local function quickfix_items()
  return vim.tbl_map(function(hunk)
    local buffer, old, new = marks.buffer(hunk), Canvas.split(hunk.oldText), Canvas.split(hunk.newText)
    local note = hunk.state == 'proposed' and ' (proposed)' or hunk.mixed and ' (with your typing)' or ''
    local text = ('+%d -%d%s  %s'):format(#new, #old, note, vim.trim(new[1] or old[1] or ''))
    if not buffer then
      return { module = vim.fn.fnamemodify(vim.uri_to_fname(hunk.uri), ':.'), text = text }
    end
    return { bufnr = buffer, lnum = marks.rows(hunk, buffer) + 1, text = text }
  end, state.hunks)
end

---@param params { hunks: bufmate.Hunk[] }
function M.on_changed(params)
  state.hunks = params.hunks
  table.sort(state.hunks, function(a, b)
    return a.uri < b.uri or a.uri == b.uri and a.startLine < b.startLine
  end)
  marks.draw()
  local list = quickfix_id and vim.fn.getqflist({ id = quickfix_id, idx = 0 })
  if list and list.id == quickfix_id then
    vim.fn.setqflist({}, 'r', { id = quickfix_id, items = quickfix_items(), idx = list.idx })
  end
  state.changed()
end

--- The list as of the last key: a notification about it may still be on its way.
---@return bufmate.Hunk[]
function M.latest_hunks()
  local result = server.fetch('review/list', {})
  if result then
    M.on_changed(result)
  end
  return state.hunks
end

---@return bufmate.Hunk?
local function hunk_at_cursor()
  local buffer, row = vim.api.nvim_get_current_buf(), vim.fn.line('.') - 1
  local found
  for _, hunk in ipairs(M.latest_hunks()) do
    local first, last = marks.rows(hunk, buffer)
    if marks.buffer(hunk) == buffer and first <= row and row <= last then
      found = (not found or hunk.state == 'proposed') and hunk or found
    end
  end
  return found or notify.warn(#state.hunks == 0 and NOTHING or 'no change here; :Bufmate review next goes to one')
end

function M.list()
  if #M.latest_hunks() == 0 then
    return notify.info(NOTHING)
  end
  vim.fn.setqflist({}, ' ', { title = 'bufmate review', items = quickfix_items() })
  quickfix_id = vim.fn.getqflist({ id = 0 }).id
  context.enter_editing_window()
  local editing = vim.api.nvim_get_current_win()
  vim.cmd(('belowright copen %d'):format(math.min(#state.hunks, 10)))
  vim.api.nvim_set_current_win(editing)
  vim.cmd('silent cfirst')
end

---@param hunk bufmate.Hunk
function M.visit(hunk)
  local buffer = marks.buffer(hunk)
  if not buffer then
    return require('bufmate.diff').open(vim.uri_to_fname(hunk.uri))
  end
  context.enter_editing_window()
  vim.cmd("normal! m'")
  vim.bo[buffer].buflisted = true
  vim.cmd('silent keepjumps hide buffer ' .. buffer)
  vim.api.nvim_win_set_cursor(0, { marks.rows(hunk, buffer) + 1, 0 })
  vim.cmd('normal! zv')
end

--- Goes to the next or previous hunk, across files and around the ends.
---@param direction 1|-1
function M.jump(direction)
  -- A file that is only proposed has no place to stand in and go on from.
  local hunks = vim.tbl_filter(function(hunk)
    return marks.buffer(hunk) ~= nil
  end, M.latest_hunks())
  if #state.hunks == 0 then
    return notify.info(NOTHING)
  elseif #hunks == 0 then
    return M.visit(state.hunks[1])
  end
  context.enter_editing_window()
  local uri, row = vim.uri_from_bufnr(0), vim.fn.line('.') - 1
  local from, to = direction == 1 and 1 or #hunks, direction == 1 and #hunks or 1
  local target = from
  for index = from, to, direction do
    local buffer = vim.uri_to_bufnr(hunks[index].uri)
    local is_here = buffer == vim.api.nvim_get_current_buf()
    local offset = is_here and marks.rows(hunks[index], buffer) - row or hunks[index].uri > uri and 1 or -1
    if offset * direction > 0 then
      target = index
      break
    end
  end

  M.visit(hunks[target])
  notify.info(('change %d of %d'):format(target, #hunks))
end

function M.show_old_text()
  local hunk = hunk_at_cursor()
  if hunk and hunk.oldText == '' then
    notify.info('these lines are new')
  elseif hunk then
    local options = { border = 'rounded', title = ' Before ', focus_id = 'bufmate.old' }
    vim.lsp.util.open_floating_preview(Canvas.split(hunk.oldText), vim.bo.filetype, options)
  end
end

---@param decision 'keep'|'reject'
---@param scope string
function M.decide(decision, scope)
  local params = { decision = decision }
  if scope == 'hunk' then
    local hunk = hunk_at_cursor()
    if not hunk then
      return
    end
    params.hunkId = hunk.id
    if decision == 'reject' and hunk.approvalId then
      require('bufmate.approvals').mark_as_partly_rejected(hunk.approvalId)
    end
  elseif scope == 'file' then
    if not server.is_file(vim.api.nvim_get_current_buf()) then
      return notify.warn('this buffer is not a file')
    end
    params.uri = vim.uri_from_bufnr(0)
  elseif scope ~= 'all' then
    return notify.warn(('"%s" is not one of hunk, file, all'):format(scope))
  end

  -- Keeping proposed hunks in bulk approves them, which takes the same look as any approval.
  for _, hunk in ipairs(decision == 'keep' and state.hunks or {}) do
    local is_covered = scope == 'all' or hunk.uri == params.uri
    if is_covered and hunk.approvalId and hunk.approvalId ~= state.seen then
      require('bufmate.panel').show()
      return notify.warn('not kept: look at the waiting edit first, then keep again')
    end
  end
  -- The server takes requests in any order, so an approval on the next key could overtake this one.
  local send = #state.approvals > 0 and server.fetch or server.request
  send('review/decide', params)
end

return M
