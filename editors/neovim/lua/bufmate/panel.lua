-- The chat's two windows: the transcript, and the prompt beneath it.

local chat = require('bufmate.chat')
local context = require('bufmate.context')
local notify = require('bufmate.notify')
local prompt = require('bufmate.prompt')
local server = require('bufmate.server')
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
  foldcolumn = '0',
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

local function open_file_under_cursor()
  local path, client = transcript.path_under_cursor(), server.running()
  if vim.fn.isabsolutepath(path) == 0 and client then
    path = vim.fs.joinpath(client.root_dir, path)
  end
  if vim.fn.filereadable(path) == 0 and vim.fn.bufloaded(path) == 0 then
    return notify.warn('no such file: ' .. path)
  end
  context.enter_editing_window()
  local buffer = vim.fn.bufadd(path)
  vim.bo[buffer].buflisted = true
  vim.cmd.buffer(buffer)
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
  vim.keymap.set('n', 'gf', open_file_under_cursor, { buffer = buffer, desc = 'Open the file beside the chat' })
  vim.keymap.set('n', 'i', function()
    M.focus()
  end, { buffer = buffer, desc = 'Write a message' })
  vim.bo[buffer].filetype = 'bufmate'
end

---@param buffer integer
local function prepare_prompt(buffer)
  prepare(buffer)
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
  return state.summary or ''
end

--- Shows the end of the chat, and leaves the focus where it is.
---@return integer prompt_window
function M.show()
  local input = prompt.buffer(prepare_prompt)
  if not transcript.window() or vim.fn.bufwinid(input) == -1 then
    M.close()
    local width = vim.g.bufmate_width or math.min(math.floor(vim.o.columns / 2), 80)
    local above = split(transcript.buffer(prepare_transcript), { split = 'right', win = -1, width = width }, {
      concealcursor = '',
      conceallevel = 2,
      smoothscroll = true,
      statusline = " %<%{v:lua.require'bufmate.panel'.summary()}",
      winbar = '',
    })
    local below = split(input, { split = 'below', win = above, height = vim.o.lines < 30 and 2 or 4 }, {
      statusline = ' Enter sends · Ctrl-J adds a line%<',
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

function M.toggle()
  if transcript.window() then
    M.close()
  else
    M.focus()
  end
end

return M
