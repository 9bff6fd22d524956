-- Rewrite in place: asks for it, and shows in the file how it is going.

require('bufmate.highlights')
local context = require('bufmate.context')
local keys = require('bufmate.keys')
local marks = require('bufmate.marks')
local notify = require('bufmate.notify')
local server = require('bufmate.server')
local state = require('bufmate.state')

local M = {}

local namespace = vim.api.nvim_create_namespace('bufmate.rewrite')

--- The running rewrite. `mark` follows its first line as the user types.
---@type { chat_id: string, turn_id: string, buffer: integer, mark: integer }?
local current

--- Whether this event is from the running rewrite, which needs no chat window.
---@param event { chatId?: string }
---@return boolean
function M.owns(event)
  return current ~= nil and current.chat_id == event.chatId
end

---@return bufmate.Piece[]
local function label()
  local approval = vim.iter(state.approvals):find(M.owns)
  if not approval then
    return { { 'Rewriting… ', 'BufmateWarning' }, { keys.hint('stop'), 'BufmateKey' }, { ' stops', 'BufmateMuted' } }
  elseif approval ~= state.approvals[1] or not approval.newText then
    return { { 'Rewrite waits: ', 'BufmateWarning' }, { keys.hint('chat'), 'BufmateKey' } }
  end
  local group = state.seen == approval.approvalId and 'BufmateKey' or 'BufmateMuted'
  return {
    { approval.risk == 'low' and '' or ('%s risk: %s · '):format(approval.risk, approval.reason), 'BufmateWarning' },
    { keys.hint('approve'), group },
    { ' accepts · ', 'BufmateMuted' },
    { keys.hint('reject'), group },
    { ' rejects', 'BufmateMuted' },
  }
end

local function draw()
  if not current or not vim.api.nvim_buf_is_loaded(current.buffer) then
    return
  end
  local row = vim.api.nvim_buf_get_extmark_by_id(current.buffer, namespace, current.mark, {})[1]
  if row then
    -- A line above the first one would stay off the screen.
    local options = row == 0 and { virt_text = label() } or { virt_lines = { label() }, virt_lines_above = true }
    options.id, options.strict = current.mark, false
    vim.api.nvim_buf_set_extmark(current.buffer, namespace, row, 0, options)
  end
end

function M.forget()
  if current and vim.api.nvim_buf_is_valid(current.buffer) then
    vim.api.nvim_buf_del_extmark(current.buffer, namespace, current.mark)
  end
  current = nil
end

--- The first hunk that this request of the rewrite proposes.
---@param approval bufmate.Approval
---@return bufmate.Hunk?
function M.hunk(approval)
  return M.owns(approval)
      and vim.iter(state.hunks):find(function(hunk)
        return hunk.approvalId == approval.approvalId
      end)
    or nil
end

--- Whether the proposal is on the screen, in its file.
---@param approval bufmate.Approval
---@return boolean
function M.shows(approval)
  local hunk = M.hunk(approval)
  return hunk ~= nil
    and vim.iter(vim.api.nvim_tabpage_list_wins(0)):any(function(window)
      local buffer = vim.api.nvim_win_get_buf(window)
      local first, last = marks.rows(hunk, buffer)
      return buffer == vim.uri_to_bufnr(hunk.uri)
        and last + 1 >= vim.fn.line('w0', window)
        and first + 1 <= vim.fn.line('w$', window)
    end)
end

---@param event bufmate.Event a `turnEnded`
function M.on_turn_ended(event)
  if current and M.owns(event) and current.turn_id == event.turnId then
    M.forget()
  end
end

---@param instruction string
---@param about bufmate.Context
local function send(instruction, about)
  local buffer, selection = vim.uri_to_bufnr(about.uri), assert(about.selection)
  local found = vim.tbl_filter(function(diagnostic)
    return diagnostic.lnum <= selection['end'].line and diagnostic.end_lnum >= selection.start.line
  end, vim.diagnostic.get(buffer))
  about = vim.tbl_extend('force', about, { diagnostics = vim.lsp.diagnostic.from(found) })
  local mark = vim.api.nvim_buf_set_extmark(buffer, namespace, selection.start.line, 0, { strict = false })
  server.attach(buffer, true)
  server.execute('bufmate.rewrite', { instruction, about, state.chat_id }, function(started)
    M.forget()
    current = { chat_id = started.chatId, turn_id = started.turnId, buffer = buffer, mark = mark }
    state.changed()
  end, function(message)
    pcall(vim.api.nvim_buf_del_extmark, buffer, namespace, mark)
    notify.warn(message)
  end)
end

---@param instruction? string asked for if empty
---@param about? bufmate.Context the cursor's line by default
function M.start(instruction, about)
  about = about or context.of_lines(vim.fn.line('.'), vim.fn.line('.'))
  if not about then
    return notify.warn('a rewrite needs a buffer with a file name')
  elseif instruction and instruction ~= '' then
    return send(instruction, about)
  end
  vim.ui.input({ prompt = ('Rewrite %s: '):format(context.describe(about)) }, function(text)
    if text and vim.trim(text) ~= '' then
      send(text, about)
    end
  end)
end

vim.api.nvim_create_autocmd('User', {
  group = vim.api.nvim_create_augroup('bufmate.rewrite', {}),
  pattern = 'BufmateChanged',
  callback = draw,
})

return M
