-- A waiting edit side by side, one file at a time, in a tab page that the user opens and can leave at any time.

local Canvas = require('bufmate.canvas')
local approvals = require('bufmate.approvals')
local changes = require('bufmate.changes')
local checks = require('bufmate.checks')
local choices = require('bufmate.choices')
local notify = require('bufmate.notify')
local question = require('bufmate.question')
local scratch = require('bufmate.scratch')
local state = require('bufmate.state')

local M = {}

local KEYS_OPTIONS = {
  breakindent = true,
  breakindentopt = 'shift:2',
  linebreak = true,
  statusline = ' ',
  winfixheight = true,
  wrap = true,
}

local namespace = vim.api.nvim_create_namespace('bufmate.diff')

---@class bufmate.DiffView
---@field approval bufmate.Approval
---@field sections bufmate.Section[]
---@field index integer the section on show
---@field tab integer
---@field origin integer the tab page to go back to
---@field windows { old: integer, new: integer, keys: integer }
---@field editor? integer the window in which the user edits the draft
---@field is_withdrawn? boolean

---@type bufmate.DiffView?
local view

local function close()
  local closing = view
  view = nil
  if not closing or not vim.api.nvim_tabpage_is_valid(closing.tab) then
    return
  end
  if vim.api.nvim_get_current_tabpage() == closing.tab and vim.api.nvim_tabpage_is_valid(closing.origin) then
    vim.api.nvim_set_current_tabpage(closing.origin)
  end
  for _, window in pairs(closing.windows) do
    pcall(vim.api.nvim_win_close, window, true)
  end
  if closing.editor then
    pcall(vim.api.nvim_win_hide, closing.editor)
  end
end

--- The view, unless the user has closed one of its windows or put another buffer there.
---@return bufmate.DiffView?
local function intact()
  for _, window in pairs(view and view.windows or {}) do
    if not vim.api.nvim_win_is_valid(window) or not vim.b[vim.api.nvim_win_get_buf(window)].bufmate_diff then
      return nil
    end
  end
  return view
end

---@param approval_id string
---@return boolean
function M.shows(approval_id)
  return view ~= nil and view.approval.approvalId == approval_id and view.tab == vim.api.nvim_get_current_tabpage()
end

---@param window integer
---@param lines string[]
---@return integer buffer
local function fill(window, lines)
  local buffer = vim.api.nvim_win_get_buf(window)
  vim.bo[buffer].modifiable = true
  vim.api.nvim_buf_set_lines(buffer, 0, -1, true, lines)
  vim.bo[buffer].modifiable = false
  return buffer
end

local function draw_keys()
  local shown = intact()
  if not shown then
    return
  end
  local canvas, items, approval = Canvas.new(), {}, shown.approval
  local function offer(key, label)
    table.insert(items, choices.pieces({ key = key, label = label }, true))
  end
  local width = vim.api.nvim_win_get_width(shown.windows.keys)
  if shown.is_withdrawn then
    canvas:line({ { ' Withdrawn', 'BufmateWarning' } })
  else
    local title = { (' %s%s'):format(approval.title, approvals.place()), 'BufmateUser' }
    local risk = question.risk(approval)
    canvas:line({ title, { risk and ' · ' or '' }, unpack(risk or {}) })
    local remarks = checks.remarks(approval)
    local has_room = #remarks <= vim.o.lines / 4
    for _, pieces in ipairs(has_room and remarks or { { { checks.tally(approval) .. '; the chat has the rest' } } }) do
      canvas:line({ { ' ' }, unpack(pieces) })
    end
    local answers = vim.tbl_map(function(choice)
      return choices.pieces(choice, state.seen == approval.approvalId)
    end, vim.list_extend(choices.of(approval), checks.choices(approval)))
    canvas:flow(answers, width, ' ')
    if approvals.is_draft(approval) then
      offer('e', 'Edit file')
    end
    offer(']c', 'Next hunk')
    offer('d', 'Drop hunk')
    if #shown.sections > 1 then
      offer('Tab', 'Next file')
      offer('D', 'Drop file')
    end
  end
  offer('q', 'Close')
  canvas:flow(items, width, ' ')
  local buffer = fill(shown.windows.keys, canvas.lines)
  vim.api.nvim_buf_clear_namespace(buffer, namespace, 0, -1)
  canvas:highlight(buffer, namespace, 0)
  vim.api.nvim_win_set_height(shown.windows.keys, vim.api.nvim_win_text_height(shown.windows.keys, {}).all)
end

---@param shown bufmate.DiffView
---@param keeps_place? boolean
local function draw_file(shown, keeps_place)
  local section = shown.sections[shown.index]
  local count = #shown.sections > 1 and (' · file %d of %d'):format(shown.index, #shown.sections) or ''
  local outcomes = { create = 'New file', delete = 'Deleted', move = 'Moved' }
  local labels = { old = 'Now: ' .. section.name .. count, new = outcomes[section.change] or 'Proposed' }
  local texts = { old = section.oldText or '', new = section.newText or '' }
  if section.newPath then
    texts = { old = vim.fn.fnamemodify(section.path, ':.'), new = vim.fn.fnamemodify(section.newPath, ':.') }
  end
  local filetype = not section.newPath and vim.filetype.match({ filename = section.path }) or ''
  for side, label in pairs(labels) do
    local window = shown.windows[side]
    local buffer = fill(window, Canvas.split(texts[side]))
    if vim.bo[buffer].filetype ~= filetype then
      vim.treesitter.stop(buffer)
      vim.bo[buffer].filetype = filetype
    end
    vim.wo[window][0].winbar = ' ' .. label:gsub('%%', '%%%%')
  end
  for side in pairs(labels) do
    local window, run = shown.windows[side], section.runs[1]
    vim.api.nvim_win_call(window, vim.cmd.diffupdate)
    if not keeps_place then
      vim.api.nvim_win_set_cursor(window, { math.min(run and run[side].line or 1, vim.fn.line('$', window)), 0 })
    end
  end
  draw_keys()
end

---@param step 1|-1
local function turn_page(step)
  local shown = intact()
  if shown then
    shown.index = (shown.index - 1 + step) % #shown.sections + 1
    draw_file(shown)
  end
end

---@param scope 'hunk'|'file'
local function drop(scope)
  local shown = intact()
  if not shown or shown.is_withdrawn then
    return
  end
  local section, line = shown.sections[shown.index], vim.fn.line('.')
  if scope == 'file' or section.change ~= 'edit' then
    return changes.leave_out(shown.approval, section)
  end
  local side = vim.api.nvim_get_current_win() == shown.windows.old and 'old' or 'new'
  local run = vim.iter(section.runs):find(function(candidate)
    -- A run with no lines on this side lies between two lines, and either stands for it.
    local first, count = candidate[side].line, #candidate[side].lines
    return line >= first - (count == 0 and 1 or 0) and line < first + math.max(count, 1)
  end)
  if not run or vim.api.nvim_get_current_win() == shown.windows.keys then
    return notify.warn('no change here; ]c goes to one')
  end
  changes.leave_out(shown.approval, section, run)
end

--- Opens the file above the diff, which then shows each saved edit and what the checks make of it.
local function edit_in_draft()
  local shown = assert(view)
  local line = vim.fn.line('.', shown.windows.new)
  require('bufmate.draft_files').open_section(shown.approval, shown.sections[shown.index], line, function()
    if not (shown.editor and vim.api.nvim_win_is_valid(shown.editor)) then
      shown.editor = vim.api.nvim_open_win(scratch.showing({}), false, { split = 'above', win = -1 })
    end
    vim.api.nvim_set_current_win(shown.editor)
  end)
end

---@param name string
---@return integer
local function new_buffer(name)
  local buffer = scratch.showing({})
  vim.api.nvim_buf_set_name(buffer, 'bufmate://' .. name)
  vim.b[buffer].bufmate_diff = true
  choices.map(buffer, M.shows)
  local function map(key, description, action, argument)
    vim.keymap.set('n', key, function()
      action(argument)
    end, { buffer = buffer, nowait = true, desc = description })
  end
  map('q', 'Close the diff without answering', close)
  map('d', 'Leave this hunk out', drop, 'hunk')
  map('D', 'Leave this file out', drop, 'file')
  choices.map_when(buffer, 'e', 'Edit this file in the draft', function()
    return view and approvals.is_draft(view.approval) and not view.is_withdrawn and edit_in_draft or nil
  end)
  map('<Tab>', 'Next file', turn_page, 1)
  map('<S-Tab>', 'Previous file', turn_page, -1)
  return buffer
end

--- Shows the edit that is first in the queue.
---@param path? string the file to start with
function M.open(path)
  local approval = state.approvals[1]
  local sections = approval and changes.sections(approval) or {}
  if #sections == 0 then
    return notify.info(
      approval and 'this request has nothing to show side by side' or 'no edit is waiting for approval'
    )
  end
  close()
  local origin = vim.api.nvim_get_current_tabpage()
  -- A new window takes its options from this one, and the chat's would not suit code.
  local editing = require('bufmate.context').editing_window()
  local look = editing and { number = vim.wo[editing].number, statusline = vim.wo[editing].statusline } or {}
  vim.cmd('tab sbuffer ' .. new_buffer('now'))
  local old = vim.api.nvim_get_current_win()
  for name, value in pairs(look) do
    vim.wo[old][0][name] = value
  end
  local keys = vim.api.nvim_open_win(new_buffer('keys'), false, { split = 'below', win = -1, style = 'minimal' })
  for name, value in pairs(KEYS_OPTIONS) do
    vim.wo[keys][0][name] = value
  end
  local new = vim.api.nvim_open_win(new_buffer('proposed'), true, { split = 'right' })
  for _, window in ipairs({ old, new }) do
    vim.api.nvim_win_call(window, vim.cmd.diffthis)
  end

  local windows, tab = { old = old, new = new, keys = keys }, vim.api.nvim_get_current_tabpage()
  view = { approval = approval, sections = sections, index = 1, tab = tab, origin = origin, windows = windows }
  for index, section in ipairs(sections) do
    view.index = section.path == path and index or view.index
  end
  draw_file(view)

  local group = vim.api.nvim_create_augroup('bufmate.diff', {})
  vim.api.nvim_create_autocmd('User', { group = group, pattern = 'BufmateChanged', callback = draw_keys })
  vim.api.nvim_create_autocmd('VimResized', { group = group, callback = draw_keys })
  vim.api.nvim_create_autocmd('WinClosed', {
    group = group,
    pattern = vim.tbl_map(tostring, vim.tbl_values(windows)),
    callback = vim.schedule_wrap(function()
      if view and view.windows == windows then
        close()
      end
    end),
  })
end

--- Files may have come or gone, so the one on show is found again by its path.
---@param shown bufmate.DiffView
---@param approval bufmate.Approval
local function follow(shown, approval)
  local sections, before = changes.sections(approval), shown.sections[shown.index]
  if #sections == 0 then
    return
  end
  shown.approval, shown.sections, shown.index = approval, sections, math.min(shown.index, #sections)
  shown.is_withdrawn = nil
  for index, section in ipairs(sections) do
    shown.index = section.path == before.path and section.change == before.change and index or shown.index
  end
  draw_file(shown, sections[shown.index].path == before.path)
end

--- Follows an edit that was edited by hand, from which something was left out, or whose results have changed.
---@param approval bufmate.Approval
function M.on_changed(approval)
  local shown = intact()
  if not shown or shown.approval.approvalId ~= approval.approvalId then
    return
  elseif approval.detail == shown.approval.detail then
    shown.approval = approval
  else
    follow(shown, approval)
  end
end

--- Running a draft's checks again withdraws its review, and then brings a new one.
---@param approval bufmate.Approval
function M.on_requested(approval)
  local shown = intact()
  local is_same_draft = shown and approvals.is_draft(shown.approval) and shown.approval.chatId == approval.chatId
  if shown and shown.is_withdrawn and is_same_draft and approvals.is_draft(approval) then
    follow(shown, approval)
  end
end

---@param approval_id string
---@param resolution string
function M.on_resolved(approval_id, resolution)
  if not view or view.approval.approvalId ~= approval_id then
    return
  elseif resolution == 'withdrawn' and M.shows(approval_id) then
    -- The user did not cause this, so their next keys must not land in another window.
    view.is_withdrawn = true
    draw_keys()
  else
    close()
  end
end

return M
