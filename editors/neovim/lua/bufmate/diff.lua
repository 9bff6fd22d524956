-- A pending edit side by side, in a tab page that the user opens and can leave at any time.

local Canvas = require('bufmate.canvas')
local notify = require('bufmate.notify')
local scratch = require('bufmate.scratch')
local state = require('bufmate.state')

local M = {}

---@type { id: string, tab: integer, origin: integer, windows: integer[] }?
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
  for _, window in ipairs(closing.windows) do
    pcall(vim.api.nvim_win_close, window, true)
  end
end

---@param window integer
---@param text string
local function label(window, text)
  vim.wo[window][0].winbar = ' ' .. text:gsub('%%', '%%%%')
end

---@param approval_id string
---@return boolean
function M.shows(approval_id)
  return view ~= nil and view.id == approval_id and view.tab == vim.api.nvim_get_current_tabpage()
end

---@param approval? bufmate.Approval the one on show by default
function M.open(approval)
  approval = approval or state.approvals[1]
  if not approval or not approval.newText then
    return notify.info('no edit is waiting for approval')
  end
  close()
  local filetype = approval.path and vim.filetype.match({ filename = approval.path })
  local origin = vim.api.nvim_get_current_tabpage()
  vim.cmd('tab sbuffer ' .. scratch.showing(Canvas.split(approval.oldText or ''), filetype))
  local old = vim.api.nvim_get_current_win()
  local new =
    vim.api.nvim_open_win(scratch.showing(Canvas.split(approval.newText), filetype), true, { split = 'right' })
  view = { id = approval.approvalId, tab = vim.api.nvim_get_current_tabpage(), origin = origin, windows = { old, new } }

  local name = vim.fs.basename(approval.path or 'edit')
  for window, side in pairs({ [old] = 'now', [new] = 'proposed' }) do
    local buffer = vim.api.nvim_win_get_buf(window)
    vim.api.nvim_buf_set_name(buffer, ('bufmate://%s/%s'):format(side, name))
    vim.keymap.set('n', 'q', close, { buffer = buffer, desc = 'Close the diff without answering' })
    vim.api.nvim_win_call(window, vim.cmd.diffthis)
  end
  label(old, ('%s · %s risk: %s'):format(approval.title, approval.risk, approval.reason))
  label(new, ':Bufmate approve · :Bufmate reject [reason] · q closes')
end

---@param approval_id string
---@param resolution string
function M.on_resolved(approval_id, resolution)
  if not view or view.id ~= approval_id then
    return
  elseif resolution == 'withdrawn' and M.shows(approval_id) then
    -- The user did not cause this, so their next keys must not land in another window.
    pcall(label, view.windows[2], 'Withdrawn · q closes')
  else
    close()
  end
end

return M
