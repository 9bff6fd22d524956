-- The chat's two windows: the transcript, and the prompt beneath it.

local changes = require('bufmate.changes')
local chat = require('bufmate.chat')
local checks = require('bufmate.checks')
local choices = require('bufmate.choices')
local links = require('bufmate.links')
local notify = require('bufmate.notify')
local prompt = require('bufmate.prompt')
local state = require('bufmate.state')
local transcript = require('bufmate.transcript')

local M = {}

local WINDOW_OPTIONS = {
  breakindent = true,
  breakindentopt = '',
  colorcolumn = '',
  cursorcolumn = false,
  cursorline = false,
  fillchars = 'eob: ',
  -- Reserves the margin of 'statuscolumn', whose width Neovim forgets between a change and its redraw.
  foldcolumn = '1',
  foldenable = false,
  linebreak = true,
  list = false,
  number = false,
  relativenumber = false,
  scrollbind = false,
  scrolloff = 0,
  signcolumn = 'no',
  spell = false,
  statuscolumn = '%#Normal# ',
  winfixbuf = true,
  winfixwidth = true,
  wrap = true,
}

---@param window integer
local function is_ours(window)
  return vim.b[vim.api.nvim_win_get_buf(window)].bufmate_panel == true
end

---@return integer[]
local function own_windows()
  return vim.tbl_filter(is_ours, vim.api.nvim_tabpage_list_wins(0))
end

--- The ordinary windows of this tab page.
---@return integer[]
local function other_windows()
  return vim.tbl_filter(function(window)
    return not is_ours(window) and vim.fn.win_gettype(window) ~= 'popup'
  end, vim.api.nvim_tabpage_list_wins(0))
end

function M.close()
  if #other_windows() == 0 then
    vim.cmd('topleft vnew')
  end
  for _, window in ipairs(own_windows()) do
    vim.api.nvim_win_close(window, true)
  end
end

---@param scope 'hunk'|'file'
local function drop(scope)
  local section, run = transcript.change_under_cursor()
  if not section or scope == 'hunk' and not run and section.change == 'edit' then
    return notify.warn(('put the cursor on the %s to leave out'):format(scope))
  end
  changes.leave_out(state.approvals[1], section, scope == 'hunk' and run or nil)
end

local function edit_in_draft()
  local draft_files = require('bufmate.draft_files')
  local section, run = transcript.change_under_cursor()
  if section then
    draft_files.open_section(state.approvals[1], section, run and run.new.line)
  else
    draft_files.open_named('')
  end
end

local function open_diff()
  local section = transcript.change_under_cursor()
  require('bufmate.diff').open(section and section.path)
end

---@param buffer integer
local function prepare(buffer)
  vim.b[buffer].bufmate_panel = true
  vim.keymap.set('n', 'q', M.close, { buffer = buffer, desc = 'Close the chat' })
  vim.keymap.set('n', '<C-c>', chat.stop, { buffer = buffer, desc = 'Stop the turn' })
end

---@param buffer integer
local function prepare_transcript(buffer)
  prepare(buffer)
  vim.keymap.set('n', '<CR>', transcript.activate, { buffer = buffer, desc = 'Choose, or expand' })
  for _, key in ipairs({ 'gf', 'gF' }) do
    vim.keymap.set('n', key, links.open, { buffer = buffer, desc = 'Open the file beside the chat' })
  end
  for _, key in ipairs({ 'i', 'a', '<S-Tab>' }) do
    vim.keymap.set('n', key, function()
      M.focus(prompt.attached())
    end, { buffer = buffer, desc = 'Write a message' })
  end
  vim.keymap.set('n', 'R', chat.retry, { buffer = buffer, desc = 'Send the last message again' })
  choices.map(buffer, transcript.is_at)
  local function map_for_edit(key, description, action, argument)
    choices.map_when(buffer, key, description, function()
      local first = state.approvals[1]
      return first and (first.newText or first.files) and function()
        action(argument)
      end or nil
    end)
  end
  map_for_edit('s', 'See the waiting edit side by side', open_diff)
  map_for_edit('d', 'Leave this hunk out', drop, 'hunk')
  map_for_edit('D', 'Leave this file out', drop, 'file')
  choices.map_when(buffer, 'e', 'Edit this file in the draft', function()
    local first = state.approvals[1]
    return require('bufmate.approvals').is_draft(first) and transcript.is_at(first.approvalId) and edit_in_draft or nil
  end)
  -- Wrapped list items and choices hang beside their marker or key.
  vim.bo[buffer].formatlistpat = [[\v^\s*([-*]|\d+[.)]) |^[●✓✗] |^  [yECP!nXr1-9▸✓✗?] ]]
  vim.bo[buffer].filetype = 'bufmate'
end

---@param buffer integer
local function prepare_prompt(buffer)
  prepare(buffer)
  vim.keymap.set('n', '<C-c>', function()
    if not prompt.stop_editing() then
      chat.stop()
    end
  end, { buffer = buffer, desc = 'Stop editing an earlier message, or stop the turn' })
  vim.bo[buffer].filetype = 'bufmate_prompt'
end

---@param buffer integer
---@param placement vim.api.keyset.win_config
---@param options table<string, any>
---@return integer
local function split(buffer, placement, options)
  local window = vim.api.nvim_open_win(buffer, false, placement)
  for name, value in pairs(vim.tbl_extend('force', WINDOW_OPTIONS, options)) do
    vim.wo[window][0][name] = value
  end
  return window
end

--- The two windows close together, and do not keep Neovim from quitting.
---@param windows integer[]
local function bind(windows)
  local group = vim.api.nvim_create_augroup('bufmate.panel', { clear = false })
  for index, window in ipairs(windows) do
    vim.api.nvim_create_autocmd('WinClosed', {
      group = group,
      pattern = tostring(window),
      once = true,
      callback = vim.schedule_wrap(function()
        pcall(vim.api.nvim_win_close, windows[3 - index], true)
      end),
    })
  end
  vim.api.nvim_clear_autocmds({ group = group, event = 'QuitPre' })
  vim.api.nvim_create_autocmd('QuitPre', {
    group = group,
    callback = function()
      if vim.deep_equal(other_windows(), { vim.api.nvim_get_current_win() }) then
        M.close()
      end
    end,
  })
end

--- For 'statusline'.
---@return string
function M.summary()
  local summary = state.summary or ''
  -- The provider is what a narrow window misses least.
  return vim.fn.strdisplaywidth(summary) >= vim.fn.winwidth(0) and summary:gsub('^%S-/', '') or summary
end

--- For 'winbar'.
---@return string
function M.title()
  local title = state.title or (#state.blocks == 0 and 'New chat' or 'Chat')
  local room = vim.fn.winwidth(0) - vim.fn.strdisplaywidth(M.activity()) - 3
  return vim.fn.strchars(title) > room and vim.fn.strcharpart(title, 0, room - 1) .. '…' or title
end

--- For 'winbar', which stays in view while a request hides the list of tasks, or a diff hides the checks.
---@return string
function M.activity()
  local tasks, results = #state.tasks > 0 and ('● %d running'):format(#state.tasks) or '', checks.status()
  return vim.trim(results .. '  ' .. tasks)
end

--- For the prompt's 'statusline': the keys of whichever of the two windows the user is in.
---@return string
function M.hints()
  if tonumber(vim.g.actual_curwin) == transcript.window() then
    return 'i writes · R retries · Enter edits a message'
  end
  return 'Enter sends · Ctrl-J new line · ↑ history'
end

--- Shows the end of the chat, and leaves the focus where it is.
---@return integer prompt_window
function M.show()
  local input = prompt.buffer(prepare_prompt)
  if not transcript.window() or vim.fn.bufwinid(input) == -1 then
    M.close()
    local width = vim.g.bufmate_width or math.min(math.floor(vim.o.columns / 2), 80)
    local above = split(transcript.buffer(prepare_transcript), { split = 'right', win = -1, width = width }, {
      breakindentopt = 'list:-1',
      concealcursor = '',
      conceallevel = 2,
      smoothscroll = true,
      statusline = " %<%{v:lua.require'bufmate.panel'.summary()}",
      winbar = " %<%{v:lua.require'bufmate.panel'.title()}%= %#BufmateWarning#%{v:lua.require'bufmate.panel'.activity()} ",
    })
    local below = split(input, { split = 'below', win = above, height = prompt.least_height() }, {
      statusline = " %{v:lua.require'bufmate.panel'.hints()}%<",
      winbar = '',
      winfixheight = true,
    })
    bind({ above, below })
    chat.refresh_status()
  end
  transcript.follow()
  return vim.fn.bufwinid(input)
end

---@param about? bufmate.Context what the next message is about
function M.focus(about)
  local window = M.show()
  prompt.attach(about)
  vim.api.nvim_set_current_win(window)
  vim.cmd.startinsert({ bang = true })
end

--- Goes to the transcript, where one key answers a request.
function M.read()
  M.show()
  vim.cmd.stopinsert()
  vim.api.nvim_set_current_win(assert(transcript.window()))
  -- The hints differ here, and move a review's lines. That must be over before the user's next key.
  transcript.follow()
end

--- Puts an earlier message in the prompt, to be sent in its place.
---@param block? bufmate.Block the last one by default
function M.edit(block)
  block = block
    or vim.iter(state.blocks):rfind(function(candidate)
      return candidate.turn_id ~= nil
        and not candidate.is_replaced
        and (candidate.attached ~= nil or not vim.startswith(candidate.text, '/'))
    end)
  if not block then
    return notify.info('this chat has no message to edit')
  elseif not block.turn_id then
    return notify.warn('this message joined a turn; edit the one that started it')
  end
  M.focus()
  prompt.edit(block)
end

function M.toggle()
  if transcript.window() then
    M.close()
  else
    M.focus()
  end
end

return M
