-- The read-only buffer that shows the chat.

local blocks = require('bufmate.blocks')
local changes = require('bufmate.changes')
local footer = require('bufmate.footer')
local question = require('bufmate.question')
local state = require('bufmate.state')

local M = {}

local namespace = vim.api.nvim_create_namespace('bufmate.transcript')

---@type integer?
local buffer
--- What the buffer holds, from the top. `row` is zero-based.
---@type { canvas: bufmate.Canvas, row: integer, block?: bufmate.Block }[]
local placed = {}
---@type string?
local drawn_approval

local function exists()
  return buffer ~= nil and vim.api.nvim_buf_is_loaded(buffer)
end

--- Its window in the current tab page.
---@return integer?
function M.window()
  local window = exists() and vim.fn.bufwinid(buffer --[[@as integer]]) or -1
  return window ~= -1 and window or nil
end

---@param window integer
local function scroll_to_end(window)
  vim.api.nvim_win_set_cursor(window, { vim.api.nvim_buf_line_count(vim.api.nvim_win_get_buf(window)), 0 })
  vim.api.nvim_win_call(window, function()
    -- :normal would end the user's insert-mode completion, so let Neovim scroll up from the top instead.
    vim.fn.winrestview({ topline = 1, skipcol = 0 })
    vim.fn.winline()
  end)
end

---@param window integer
---@return boolean
local function is_following(window)
  local last, first = vim.fn.line('$', window), state.approvals[1]
  local has_gone = drawn_approval ~= nil and drawn_approval ~= (first and first.approvalId)
  return vim.fn.line('.', window) == last
    or has_gone and vim.fn.line('.', window) > placed[#placed].row
    or window ~= vim.api.nvim_get_current_win() and vim.fn.line('w$', window) == last
end

--- Replaces only the lines that differ, so that a reader's cursor and view stay.
---@param target integer
---@param row integer
---@param lines string[]
local function set_lines_from(target, row, lines)
  local old, same = vim.api.nvim_buf_get_lines(target, row, -1, false), 0
  while same < #lines and old[same + 1] == lines[same + 1] do
    same = same + 1
  end
  if same < #lines or #old > #lines then
    vim.bo[target].modifiable = true
    vim.api.nvim_buf_set_lines(target, row + same, -1, false, vim.list_slice(lines, same + 1))
    vim.bo[target].modifiable = false
  end
end

--- The buffer's line above the first of the waiting request's `detail`.
---@return integer?
local function detail_offset()
  local part = placed[#placed]
  return part and part.canvas.detail and part.row + part.canvas.detail.above
end

--- The views of the windows whose cursor is in the waiting request's `detail`.
---@param windows integer[]
---@return table<integer, vim.fn.winsaveview.ret>
local function views_in_detail(windows)
  local views, offset, first = {}, detail_offset(), state.approvals[1]
  for _, window in ipairs(offset and first and first.approvalId == drawn_approval and windows or {}) do
    local row = vim.fn.line('.', window) - offset
    if row > 0 and row <= placed[#placed].canvas.detail.count then
      views[window] = vim.api.nvim_win_call(window, vim.fn.winsaveview)
    end
  end
  return views
end

--- The id of the other chat that the cursor is on, for each window where it is on one.
---@param windows integer[]
---@return table<integer, string>
local function chats_under_cursors(windows)
  local chats, part = {}, placed[#placed]
  for _, window in ipairs(part and windows or {}) do
    chats[window] = part.canvas.chats[vim.fn.line('.', window) - part.row]
  end
  return chats
end

--- Rows move and change their order, which must not put another chat under the cursor.
---@param window integer
---@param chat_id string
local function return_to_chat(window, chat_id)
  local part = placed[#placed]
  for line, id in pairs(part.canvas.chats) do
    if id == chat_id then
      vim.api.nvim_win_set_cursor(window, { part.row + line, vim.api.nvim_win_get_cursor(window)[2] })
    end
  end
end

local function draw()
  local windows = exists() and vim.fn.win_findbuf(buffer --[[@as integer]]) or {}
  if not buffer or #windows == 0 then
    return
  end
  local layout = vim.fn.getwininfo(M.window() or windows[1])[1]
  local following = vim.tbl_filter(is_following, windows)
  local views, old_offset = views_in_detail(windows), detail_offset()
  local chosen_chats = chats_under_cursors(windows)

  local first = 1
  while state.blocks[first] and placed[first] and placed[first].canvas == state.blocks[first].drawn do
    first = first + 1
  end
  local previous = placed[first - 1]
  local start, lines = previous and previous.row + #previous.canvas.lines or 0, {}
  placed = vim.list_slice(placed, 1, first - 1)
  for index = first, #state.blocks + 1 do
    local block, above = state.blocks[index], state.blocks[index - 1]
    local canvas = block and (block.drawn or blocks.draw(block))
      or footer.draw(math.max(layout.width - layout.textoff, 1), layout.height)
    local is_listed = block and above and block.kind == 'tool' and above.kind == 'tool' and #above.drawn.lines == 1
    if above and not is_listed and not (block and block.continues) and #canvas.lines > 0 then
      table.insert(lines, '')
    end
    placed[index] = { canvas = canvas, row = start + #lines, block = block }
    vim.list_extend(lines, canvas.lines)
    if block then
      block.drawn = canvas
    end
  end
  -- A following cursor rests on this line, where Enter does nothing.
  table.insert(lines, '')

  vim.api.nvim_buf_clear_namespace(buffer, namespace, start, -1)
  set_lines_from(buffer, start, lines)
  for index = first, #placed do
    placed[index].canvas:highlight(buffer, namespace, placed[index].row)
  end
  local approval = state.approvals[1]
  drawn_approval = approval and approval.approvalId
  if
    approval and vim.api.nvim_win_text_height(layout.winid, { start_row = placed[#placed].row }).all > layout.height
  then
    local options = { virt_text = question.overflow(approval), virt_text_pos = 'overlay' }
    vim.api.nvim_buf_set_extmark(buffer, namespace, start + #lines - 1, 0, options)
  end
  -- A check's lines come and go above the diff, which must not put another hunk under the cursor.
  for window, view in pairs(views) do
    local shift = (detail_offset() or old_offset) - old_offset
    view.lnum, view.topline = view.lnum + shift, view.topline + (view.topline > old_offset and shift or 0)
    vim.api.nvim_win_call(window, function()
      vim.fn.winrestview(view)
    end)
  end
  for window, chat_id in pairs(chosen_chats) do
    return_to_chat(window, chat_id)
  end
  vim.iter(following):each(scroll_to_end)
end

--- Draws now, and goes to the end so that the view follows the stream again.
function M.follow()
  local window = M.window()
  if window then
    draw()
    scroll_to_end(window)
  end
end

--- Draws now, and scrolls to the start of the waiting request, or to a line of its `detail`.
---@param row? integer
function M.go_to_request(row)
  draw()
  local line = row and detail_offset() + row or placed[#placed].row + 1
  vim.fn.winrestview({ lnum = line, col = 0, topline = math.max(line - (row and 3 or 0), 1), skipcol = 0 })
end

--- Whether the choices for this approval are on the screen.
---@param approval_id string
---@return boolean
function M.shows(approval_id)
  local window = M.window()
  return window ~= nil and drawn_approval == approval_id and vim.fn.line('w$', window) >= vim.fn.line('$', window) - 1
end

--- The part under the cursor, and the cursor's line within it.
local function under_cursor()
  local line = vim.fn.line('.')
  for _, part in ipairs(placed) do
    if line > part.row and line <= part.row + #part.canvas.lines then
      return part, line - part.row
    end
  end
end

function M.activate()
  local part, line = under_cursor()
  local action = part and part.canvas.actions[line]
  if action then
    action()
  end
end

--- Whether a key is meant for this approval: its choices are on the screen, or the cursor is in it.
---@param approval_id string
---@return boolean
function M.is_at(approval_id)
  return M.shows(approval_id) or drawn_approval == approval_id and vim.fn.line('.') > placed[#placed].row
end

--- The file and the lines of the waiting edit that the cursor is on.
---@return bufmate.Section?
---@return bufmate.Run?
function M.change_under_cursor()
  local approval, part, line = state.approvals[1], under_cursor()
  local detail = part and part.canvas.detail
  if not (approval and approval.approvalId == drawn_approval and part and detail) then
    return nil
  end
  local row = line - detail.above
  if row > 0 and row <= detail.count then
    return changes.at(approval, row)
  end
  return part.canvas.sections[line]
end

--- The file of the tool call or waiting edit under the cursor.
---@return string? path
---@return integer? line
function M.file_under_cursor()
  local part, section, run = under_cursor(), M.change_under_cursor()
  return section and section.path or part and part.block and part.block.path, run and run.old.line
end

---@param prepare fun(buffer: integer) runs for a new buffer
---@return integer
function M.buffer(prepare)
  if not exists() then
    buffer, placed, drawn_approval = require('bufmate.scratch').named('bufmate://chat', buffer), {}, nil
    vim.bo[buffer].undolevels = -1
    vim.bo[buffer].modifiable = false
    local group = vim.api.nvim_create_augroup('bufmate.transcript', {})
    vim.api.nvim_create_autocmd('User', { group = group, pattern = 'BufmateChanged', callback = draw })
    vim.api.nvim_create_autocmd('WinResized', { group = group, callback = draw })
    -- The hints name the keys that work where the user is.
    vim.api.nvim_create_autocmd('WinEnter', { group = group, callback = state.changed })
    prepare(buffer)
  end
  return buffer --[[@as integer]]
end

return M
