-- The buffer where the user writes a message. What is typed here never approves anything.

local chat = require('bufmate.chat')
local context = require('bufmate.context')
local history = require('bufmate.history')
local server = require('bufmate.server')
local state = require('bufmate.state')
local transcript = require('bufmate.transcript')
local unsent = require('bufmate.unsent')

local M = {}

local namespace = vim.api.nvim_create_namespace('bufmate.prompt')

---@type integer?
local buffer
---@type bufmate.Context?
local attached
---@type string?
local completed_text
--- The earlier message that is being edited, and the draft that made way for it.
---@type { block: bufmate.Block, draft: string }?
local editing
--- The edits that the user has left, by the block of their message.
---@type table<bufmate.Block, string>
local left_edits = setmetatable({}, { __mode = 'k' })
--- The height that the text last called for. Until that changes, a height that the user chose stays.
---@type integer?
local wanted_height
--- What the unsent message of each chat that is out of view is about. '' stands for the chat with no message yet.
---@type table<string, bufmate.Context?>
local left_attached = {}

---@return integer
function M.least_height()
  return vim.o.lines < 36 and 2 or 4
end

---@return string
local function whole_text()
  return table.concat(vim.api.nvim_buf_get_lines(assert(buffer), 0, -1, true), '\n')
end

local function fit_height()
  local window = vim.fn.bufwinid(assert(buffer))
  if window == -1 then
    return
  end
  local rows = math.min(
    vim.api.nvim_win_text_height(window, {}).all + ((attached or editing) and 1 or 0),
    math.floor(vim.o.lines / 3)
  )
  local height = math.max(rows, M.least_height())
  if height ~= (wanted_height or M.least_height()) then
    vim.api.nvim_win_set_height(window, height)
    vim.api.nvim_win_call(window, function()
      vim.fn.winrestview({ topline = 1 })
    end)
  end
  wanted_height = height
end

---@return string
local function text_before_cursor()
  local row, column = unpack(vim.api.nvim_win_get_cursor(0))
  return table.concat(vim.api.nvim_buf_get_text(0, 0, 0, row - 1, column, {}), '\n')
end

---@param target integer
local function is_empty(target)
  return vim.deep_equal(vim.api.nvim_buf_get_lines(target, 0, 2, false), { '' })
end

local function decorate()
  local target = assert(buffer)
  vim.api.nvim_buf_clear_namespace(target, namespace, 0, -1)
  if is_empty(target) then
    local hint = { virt_text = { { 'Write a message…', 'BufmateMuted' } }, virt_text_pos = 'overlay' }
    vim.api.nvim_buf_set_extmark(target, namespace, 0, 0, hint)
  end
  fit_height()
  local about = attached and 'about ' .. context.describe(attached)
  local note = editing and table.concat({ 'editing an earlier message · Esc, then Ctrl-C cancels', about }, ' · ')
    or about
  if note then
    local options = { virt_lines = { { { note, 'BufmateChoice' } } } }
    vim.api.nvim_buf_set_extmark(target, namespace, vim.api.nvim_buf_line_count(target) - 1, 0, options)
  end
end

--- Replaces the text, and puts the cursor at its end.
---@param text string
local function set_text(text)
  local target, lines = assert(buffer), vim.split(text, '\n', { plain = true })
  vim.api.nvim_buf_set_lines(target, 0, -1, true, lines)
  for _, window in ipairs(vim.fn.win_findbuf(target)) do
    vim.api.nvim_win_set_cursor(window, { #lines, #lines[#lines] })
  end
  -- A menu of completions would take the next Up.
  completed_text = text
  decorate()
end

---@param step 1|-1
local function recall(step)
  local text = history.step(step, whole_text())
  if text then
    set_text(text)
  end
end

local function complete()
  local text = text_before_cursor()
  local is_choosing = vim.fn.complete_info({ 'selected' }).selected ~= -1
  if text == completed_text or is_choosing then
    completed_text = text
    return
  end
  completed_text = text
  if not (text:match('^/[^\n]*$') or text:match('@%S*$')) then
    return
  end
  ---@param found bufmate.Completions
  server.request('chat/complete', { text = text }, function(found)
    if vim.api.nvim_get_current_buf() ~= buffer or vim.fn.mode() ~= 'i' or text_before_cursor() ~= text then
      return
    end
    local items = vim.tbl_map(function(item)
      -- The server has done the matching.
      return { word = item.label, menu = item.detail, equal = 1 }
    end, found.items)
    vim.fn.complete(vim.fn.col('.') - #found.replace, items)
  end, function() end)
end

---@param block bufmate.Block
---@return string
local function context_line(block)
  return ('[with: %s]'):format((block.attached or {}).context)
end

--- An edited message has a line for its selection and for each image. Those that are still there go again.
---@param block bufmate.Block
---@param written string
---@return string text
---@return { turnId: string, keepsContext: boolean, keptImages: integer[] } replaces
local function read_edit(block, written)
  local lines = vim.split(written, '\n', { plain = true })
  ---@param line string
  local function take(line)
    local at = vim.fn.index(lines, line)
    return at >= 0 and table.remove(lines, at + 1) ~= nil
  end
  local replaces =
    { turnId = assert(block.turn_id), keepsContext = take(context_line(block)) and not attached, keptImages = {} }
  for index, name in ipairs((block.attached or {}).images or {}) do
    if take(('[image: %s]'):format(name)) then
      table.insert(replaces.keptImages, index - 1)
    end
  end
  return vim.trim(table.concat(lines, '\n')), replaces
end

local function submit()
  local target, about, written, edited = assert(buffer), attached, whole_text(), editing
  local text, replaces = vim.trim(written), nil
  if text == '' then
    return
  elseif edited then
    text, replaces = read_edit(edited.block, written)
  end
  local draft = edited and edited.draft or history.covered()
  attached, editing = nil, nil
  history.reset()
  set_text(draft)
  transcript.follow()
  chat.send(text, about or not edited and context.current() or nil, function()
    if vim.api.nvim_buf_is_loaded(target) then
      local since = whole_text()
      attached, editing = about, edited and { block = edited.block, draft = since }
      set_text((edited or since == '') and written or written .. '\n' .. since)
    end
  end, replaces)
end

---@param block bufmate.Block a message that started a turn
function M.edit(block)
  M.stop_editing()
  editing = { block = block, draft = whole_text() }
  history.reset()
  local has_context = (block.attached or {}).context
  set_text(left_edits[block] or has_context and context_line(block) .. '\n' .. block.text or block.text)
end

--- Brings back the draft. Editing the same message again goes on where this left off.
---@return boolean was_editing
function M.stop_editing()
  local edited = editing
  editing = nil
  if edited then
    left_edits[edited.block] = whole_text()
    set_text(edited.draft)
  end
  return edited ~= nil
end

---@param chat_id string?
---@return boolean was_kept
local function put_away(chat_id)
  M.stop_editing()
  if history.covered() ~= '' then
    set_text(history.covered())
  end
  history.reset()
  return unsent.keep(chat_id, whole_text())
end

--- Each chat has its own unsent message.
---@param from string?
---@param to string?
function M.switch(from, to)
  if from == to or not (buffer and vim.api.nvim_buf_is_loaded(buffer)) then
    return
  end
  local was_kept = put_away(from)
  left_attached[from or ''] = attached
  attached, left_attached[to or ''] = left_attached[to or ''], nil
  -- Text that could not be stored stays in the prompt.
  if was_kept then
    set_text(unsent.take(to))
  end
end

---@return boolean
function M.has_text()
  return buffer ~= nil and vim.api.nvim_buf_is_loaded(buffer) and not is_empty(buffer)
end

---@return bufmate.Context?
function M.attached()
  return attached
end

--- Sets what the next message is about.
---@param about bufmate.Context?
function M.attach(about)
  attached = about
  decorate()
end

---@param target integer
local function map_keys(target)
  ---@param mode string
  ---@param key string
  ---@param action string|function
  ---@param description string
  ---@param is_expression? boolean
  local function map(mode, key, action, description, is_expression)
    vim.keymap.set(mode, key, action, { buffer = target, desc = description, expr = is_expression })
  end
  map('n', '<CR>', submit, 'Send')
  map('i', '<Plug>(bufmate-send)', submit, 'Send')
  map('i', '<CR>', function()
    if vim.fn.complete_info({ 'selected' }).selected ~= -1 then
      return '<C-y>'
    end
    return (vim.fn.pumvisible() == 1 and '<C-e>' or '') .. '<Plug>(bufmate-send)'
  end, 'Take the completion, or send', true)
  map('i', '<S-CR>', '<C-j>', 'Start a new line')
  map('i', '<Tab>', function()
    return vim.fn.pumvisible() == 1 and '<C-n>' or '<Tab>'
  end, 'Next completion', true)
  map('i', '<S-Tab>', function()
    return vim.fn.pumvisible() == 1 and '<C-p>' or '<Esc><Plug>(bufmate-chat)'
  end, 'Previous completion, or go to the transcript', true)
  map('n', '<S-Tab>', '<Plug>(bufmate-chat)', 'Go to the transcript')
  for key, step in pairs({ Up = 1, Down = -1 }) do
    local plug = ('<Plug>(bufmate-history-%s)'):format(key:lower())
    for _, mode in ipairs({ 'n', 'i' }) do
      map(mode, plug, function()
        recall(step)
      end, 'Recall a message')
      map(mode, ('<%s>'):format(key), function()
        local is_at_edge = vim.fn.line('.') == (step == 1 and 1 or vim.fn.line('$'))
        return is_at_edge and vim.fn.pumvisible() == 0 and plug or ('<%s>'):format(key)
      end, 'Move, or recall a message', true)
    end
  end
end

---@param prepare fun(buffer: integer) runs for a new buffer
---@return integer
function M.buffer(prepare)
  if not (buffer and vim.api.nvim_buf_is_loaded(buffer)) then
    buffer = require('bufmate.scratch').named('bufmate://prompt', buffer)
    editing = nil
    vim.bo[buffer].completeopt = 'menuone,noselect'
    vim.bo[buffer].textwidth = 0
    vim.api.nvim_create_autocmd(
      { 'TextChanged', 'TextChangedI', 'TextChangedP' },
      { buffer = buffer, callback = decorate }
    )
    vim.api.nvim_create_autocmd({ 'TextChangedI', 'TextChangedP' }, { buffer = buffer, callback = complete })
    -- Quitting unloads the buffer too.
    vim.api.nvim_create_autocmd('BufUnload', {
      buffer = buffer,
      callback = function()
        local covered = editing and editing.draft or history.covered()
        unsent.keep(state.chat_id, vim.trim(covered .. '\n' .. whole_text()))
      end,
    })
    map_keys(buffer)
    set_text(unsent.take(state.chat_id))
    prepare(buffer)
  end
  return buffer
end

return M
