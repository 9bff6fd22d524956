-- The buffer where the user writes a message. What is typed here is never an answer to an approval.

local chat = require('bufmate.chat')
local context = require('bufmate.context')
local server = require('bufmate.server')
local transcript = require('bufmate.transcript')

local M = {}

local namespace = vim.api.nvim_create_namespace('bufmate.prompt')

---@type integer?
local buffer
---@type bufmate.Context?
local attached
---@type string?
local completed_text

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
  if attached then
    local about = { { { 'about ' .. context.describe(attached), 'BufmateChoice' } } }
    vim.api.nvim_buf_set_extmark(target, namespace, vim.api.nvim_buf_line_count(target) - 1, 0, { virt_lines = about })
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

local function submit()
  local target, about = assert(buffer), attached
  local lines = vim.api.nvim_buf_get_lines(target, 0, -1, true)
  local text = vim.trim(table.concat(lines, '\n'))
  if text == '' then
    return
  end
  vim.api.nvim_buf_set_lines(target, 0, -1, true, {})
  M.attach(nil)
  transcript.follow()
  chat.send(text, about or context.current(), function()
    if vim.api.nvim_buf_is_loaded(target) and is_empty(target) then
      vim.api.nvim_buf_set_lines(target, 0, -1, true, lines)
      M.attach(about)
      for _, window in ipairs(vim.fn.win_findbuf(target)) do
        vim.api.nvim_win_set_cursor(window, { #lines, #lines[#lines] })
      end
    end
  end)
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
    return vim.fn.pumvisible() == 1 and '<C-p>' or '<S-Tab>'
  end, 'Previous completion', true)
end

---@param prepare fun(buffer: integer) runs for a new buffer
---@return integer
function M.buffer(prepare)
  if not (buffer and vim.api.nvim_buf_is_loaded(buffer)) then
    buffer = require('bufmate.scratch').named('bufmate://prompt', buffer)
    vim.bo[buffer].completeopt = 'menuone,noselect'
    vim.bo[buffer].textwidth = 0
    vim.api.nvim_create_autocmd(
      { 'TextChanged', 'TextChangedI', 'TextChangedP' },
      { buffer = buffer, callback = decorate }
    )
    vim.api.nvim_create_autocmd({ 'TextChangedI', 'TextChangedP' }, { buffer = buffer, callback = complete })
    map_keys(buffer)
    decorate()
    prepare(buffer)
  end
  return buffer
end

return M
