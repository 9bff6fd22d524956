-- Makes the final newline a part of a buffer's text. Neovim keeps it in 'endofline', which undo leaves alone, and
-- which a write overrides under 'fixendofline'.

local M = {}

--- An undo step in which an edit set 'endofline' to `value`.
---@class bufmate.NewlineStep
---@field number integer
---@field value boolean
---@field is_undone boolean

---@class bufmate.NewlineHistory
---@field steps bufmate.NewlineStep[]
---@field value boolean 'endofline' when it was last seen, which a reload resets before any event

---@type table<integer, bufmate.NewlineHistory>
local histories = {}

--- How often each buffer without 'endofline' had been written when it was last seen.
---@type table<integer, integer>
local write_counts = {}

--- An empty buffer shows one blank line, as does a file that holds only a newline.
---@param buffer integer
---@return boolean
function M.is_empty(buffer)
  return vim.api.nvim_buf_line_count(buffer) == 1
    and vim.api.nvim_buf_get_offset(buffer, 1) <= 1
    and vim.api.nvim_buf_call(buffer, vim.fn.wordcount).bytes == 0
end

--- Whether a newline follows the buffer's last line.
---@param buffer integer
---@return boolean
function M.is_present(buffer)
  return vim.bo[buffer].endofline and not M.is_empty(buffer)
end

--- Lets undo and redo of the buffer's latest step also reverse its change to 'endofline'.
---@param buffer integer
function M.join_undo_step(buffer)
  local step = { number = vim.fn.undotree(buffer).seq_cur, value = vim.bo[buffer].endofline, is_undone = false }
  local earlier = histories[buffer] and histories[buffer].steps or {}
  histories[buffer] = { steps = vim.list_extend(earlier, { step }), value = step.value }
end

---@param entries vim.fn.undotree.entry[]
---@param number integer
---@return 'current'|'other'|nil
local function branch_of(entries, number)
  for _, entry in ipairs(entries) do
    if entry.seq == number then
      return 'current'
    elseif branch_of(entry.alt or {}, number) then
      return 'other'
    end
  end
end

--- Sets 'endofline' for the steps that were undone or redone since the last call.
---@param buffer integer
function M.follow_undo(buffer)
  local history = histories[buffer]
  if not history then
    return
  end
  local tree = vim.fn.undotree(buffer)
  local first_undone, last_redone ---@type bufmate.NewlineStep?, bufmate.NewlineStep?
  for _, step in ipairs(history.steps) do
    -- A step that is on no branch has fallen out of the history, and stays as it is.
    local branch = branch_of(tree.entries, step.number)
    if branch and step.is_undone ~= (branch == 'other' or step.number > tree.seq_cur) then
      step.is_undone = not step.is_undone
      if step.is_undone then
        first_undone = first_undone or step
      else
        last_redone = step
      end
    end
  end
  if last_redone then
    vim.bo[buffer].endofline = last_redone.value
  elseif first_undone then
    vim.bo[buffer].endofline = not first_undone.value
  end
  history.value = vim.bo[buffer].endofline
end

---@param buffer integer
---@return boolean
local function file_ends_in_newline(buffer)
  -- A newline has up to four bytes, by the file's encoding.
  local is_read, tail = pcall(vim.fn.readblob, vim.api.nvim_buf_get_name(buffer), -4)
  local newline = vim.bo[buffer].fileformat == 'mac' and '\r' or '\n'
  return is_read and tail:find(newline .. '%z*$') ~= nil
end

--- Sets 'endofline' if the user's write has added the newline since the last call. A write may raise no event.
---@param buffer integer
local function follow_write(buffer)
  local options, before = vim.bo[buffer], write_counts[buffer]
  write_counts[buffer] = not options.endofline and vim.fn.undotree(buffer).save_last or nil
  local was_written = before and write_counts[buffer] and write_counts[buffer] ~= before
  if was_written and options.fixendofline and not options.binary and file_ends_in_newline(buffer) then
    options.endofline, write_counts[buffer] = true, nil
    -- Setting 'modified' off tells Neovim that the file has the newline too.
    options.modified = options.modified
    M.follow_undo(buffer)
  end
end

--- Brings 'endofline' up to date with the undo history and the user's writes.
---@param buffer integer
function M.update(buffer)
  M.follow_undo(buffer)
  follow_write(buffer)
end

--- Sets 'endofline' if a write added the newline before the server had the buffer.
---@param buffer integer
function M.follow_earlier_writes(buffer)
  if not histories[buffer] then
    write_counts[buffer] = write_counts[buffer] or 0
  end
  follow_write(buffer)
end

--- For a buffer that takes over the text and the undo history of another.
---@param old integer
---@param new integer
function M.carry_over(old, new)
  vim.bo[new].endofline, histories[new] = vim.bo[old].endofline, histories[old]
end

--- Runs a write that adds no newline.
---@param buffer integer
---@param write fun()
function M.preserving(buffer, write)
  M.update(buffer)
  local fixes = vim.bo[buffer].fixendofline
  vim.bo[buffer].fixendofline = false
  local ok, failure = pcall(write)
  -- The write is counted while 'fixendofline' is off, so that it is not taken for the user's.
  follow_write(buffer)
  vim.bo[buffer].fixendofline = fixes
  if not ok then
    error(failure, 0)
  end
end

function M.watch()
  local group = vim.api.nvim_create_augroup('bufmate.final_newline', {})
  -- A reload is an undo step too, unless it drops the history.
  vim.api.nvim_create_autocmd('BufReadPost', {
    group = group,
    callback = function(event)
      if not histories[event.buf] or #vim.fn.undotree(event.buf).entries == 0 then
        histories[event.buf] = nil
      elseif vim.bo[event.buf].endofline ~= histories[event.buf].value then
        M.join_undo_step(event.buf)
      end
    end,
  })
  vim.api.nvim_create_autocmd('BufWritePre', {
    group = group,
    callback = function(event)
      M.update(event.buf)
    end,
  })
end

return M
