-- workspace/applyEdit. Neovim's own handler reports skipped edits as applied, ignores version 0, adds a blank
-- line at the end of a file, merges undo steps and empties existing files.

local buffers = require('bufmate.buffers')
local files = require('bufmate.files')
local final_newline = require('bufmate.final_newline')

local M = {}

--- Zero-based rows and byte columns. A row equal to the line count is the place after the final newline.
---@class bufmate.Replacement
---@field from [integer, integer]
---@field to [integer, integer]
---@field text string
---@field order integer

---@param a [integer, integer]
---@param b [integer, integer]
---@return integer
local function compare(a, b)
  return a[1] ~= b[1] and a[1] - b[1] or a[2] - b[2]
end

---@param buffer integer
---@param row integer
---@return string?
local function line_at(buffer, row)
  return vim.api.nvim_buf_get_lines(buffer, row, row + 1, false)[1]
end

--- For the server, only an LF ends a line.
---@param buffer integer
---@param position lsp.Position
---@param encoding 'utf-8'|'utf-16'|'utf-32'
---@return [integer, integer]
local function locate_among_cr_lines(buffer, position, encoding)
  local above = vim.list_slice(vim.split(buffers.text(buffer), '\n', { plain = true }), 1, position.line + 1)
  above[#above] = above[#above]:sub(1, vim.str_byteindex(above[#above], encoding, position.character, false))
  local lines = vim.split(table.concat(above, '\n'), '\r', { plain = true })
  return { #lines - 1, #lines[#lines] }
end

--- Checks every edit before any is made. Edits that touch become one, so only the last can reach the end.
---@param buffer integer
---@param edits lsp.TextEdit[]
---@param encoding 'utf-8'|'utf-16'|'utf-32'
---@return bufmate.Replacement[]
local function plan(buffer, edits, encoding)
  ---@param position lsp.Position
  local function locate(position)
    if vim.bo[buffer].fileformat == 'mac' then
      return locate_among_cr_lines(buffer, position, encoding)
    end
    local line = line_at(buffer, position.line)
    if not line then
      return { vim.api.nvim_buf_line_count(buffer), 0 }
    end
    return { position.line, vim.str_byteindex(line, encoding, position.character, false) }
  end

  local sorted = {} ---@type bufmate.Replacement[]
  for order, edit in ipairs(edits) do
    -- In a file of mixed line endings, a CR is a part of its line.
    local text = edit.newText:gsub(buffers.newline(buffer), '\n')
    text = vim.bo[buffer].fileformat == 'mac' and buffers.swap_cr_and_lf(text) or text
    sorted[order] = { from = locate(edit.range.start), to = locate(edit.range['end']), text = text, order = order }
  end
  table.sort(sorted, function(a, b)
    local difference = compare(a.from, b.from)
    return difference < 0 or difference == 0 and a.order < b.order
  end)

  local merged = {} ---@type bufmate.Replacement[]
  for _, replacement in ipairs(sorted) do
    local previous = merged[#merged]
    local gap = previous and compare(replacement.from, previous.to) or 1
    if gap < 0 or compare(replacement.from, replacement.to) > 0 then
      error('the edits overlap, or a range runs backwards', 0)
    elseif gap == 0 then
      previous.to, previous.text = replacement.to, previous.text .. replacement.text
    else
      table.insert(merged, replacement)
    end
  end
  return merged
end

---@param buffer integer
---@return [integer, integer]
local function end_of_text(buffer)
  local row = vim.api.nvim_buf_line_count(buffer) - 1
  return { row, #line_at(buffer, row) }
end

--- Replaces all that follows `from`, the final newline included.
---@param buffer integer
---@param from [integer, integer]
---@param text string
local function replace_end(buffer, from, text)
  local last = end_of_text(buffer)
  if compare(from, { 0, 0 }) == 0 and text == '' then
    return vim.api.nvim_buf_set_lines(buffer, 0, -1, true, {})
  elseif from[1] > 0 and from[2] == 0 then
    -- The newline before may become the final one, or stop being it.
    from, text = { from[1] - 1, #line_at(buffer, from[1] - 1) }, '\n' .. text
  end
  vim.bo[buffer].endofline = vim.endswith(text, '\n')
  local lines = vim.split(text:gsub('\n$', ''), '\n', { plain = true })
  vim.api.nvim_buf_set_text(buffer, from[1], from[2], last[1], last[2], lines)
end

---@param buffer integer
---@param replacement bufmate.Replacement
local function replace(buffer, replacement)
  local from, to = replacement.from, replacement.to
  local past_last_line = compare(to, end_of_text(buffer))
  if past_last_line > 0 or past_last_line == 0 and not final_newline.is_present(buffer) then
    return replace_end(buffer, from, replacement.text)
  end
  vim.api.nvim_buf_set_text(buffer, from[1], from[2], to[1], to[2], vim.split(replacement.text, '\n', { plain = true }))
end

--- Setting 'undolevels' ends the undo step, also in insert mode.
---@param buffer integer
local function end_undo_step(buffer)
  vim.api.nvim_buf_call(buffer, function()
    vim.cmd('let &l:undolevels = &l:undolevels')
  end)
end

---@param uri string
---@param version integer?
---@param edits lsp.TextEdit[]
---@param client vim.lsp.Client
local function edit_text(uri, version, edits, client)
  local buffer = vim.uri_to_bufnr(uri)
  buffers.load(buffer, client.id)
  if version and version ~= buffers.version(buffer) then
    error('the buffer has changed since this edit was computed', 0)
  elseif vim.bo[buffer].readonly or not vim.bo[buffer].modifiable then
    error('the buffer is read-only', 0)
  end

  local replacements = plan(buffer, edits, client.offset_encoding)
  final_newline.follow_undo(buffer)
  local before, had_endofline = buffers.text(buffer), vim.bo[buffer].endofline
  end_undo_step(buffer)
  for index = #replacements, 1, -1 do
    replace(buffer, replacements[index])
  end
  end_undo_step(buffer)
  if vim.bo[buffer].endofline ~= had_endofline then
    final_newline.join_undo_step(buffer)
  end
  if buffers.text(buffer) == before then
    error('the edit changes nothing', 0)
  end
  vim.bo[buffer].buflisted = true
end

---@param params lsp.ApplyWorkspaceEditParams
---@param context lsp.HandlerContext
---@return lsp.ApplyWorkspaceEditResult
function M.apply(params, context)
  local ok, failure = pcall(function()
    local client = assert(vim.lsp.get_client_by_id(context.client_id))
    for _, annotation in pairs(params.edit.changeAnnotations or {}) do
      if annotation.needsConfirmation then
        error('edits are confirmed through the approval queue', 0)
      end
    end
    for _, change in ipairs(params.edit.documentChanges or {}) do
      if change.kind == 'create' then
        files.create(change --[[@as lsp.CreateFile]])
      elseif change.kind == 'delete' then
        files.delete(change --[[@as lsp.DeleteFile]], client.id)
      elseif change.kind == 'rename' then
        files.rename(change --[[@as lsp.RenameFile]], client.id)
      else
        edit_text(change.textDocument.uri, change.textDocument.version --[[@as integer?]], change.edits, client)
      end
    end
    for uri, edits in pairs(not params.edit.documentChanges and params.edit.changes or {}) do
      edit_text(uri, nil, edits, client)
    end
  end)
  return { applied = ok, failureReason = not ok and buffers.reason(failure) or nil }
end

return M
