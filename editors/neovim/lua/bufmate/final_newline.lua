-- Keeps a file's missing final newline missing in bufmate's saves. With 'fixendofline', every write adds one.

local M = {}

--- The user's own write adds the newline and leaves 'endofline' off, so only the file can tell.
---@param buffer integer
---@return boolean
local function is_missing(buffer)
  local file = not vim.bo[buffer].endofline and io.open(vim.api.nvim_buf_get_name(buffer), 'rb')
  if not file then
    return false
  end
  -- In UTF-16, a zero byte may follow the newline.
  file:seek('end', -2)
  local ending = file:read('*a')
  file:close()
  return not ending:match('[\r\n]%z?$')
end

---@param buffer integer
---@return string
local function digest(buffer)
  return vim.fn.sha256(vim.json.encode(vim.api.nvim_buf_get_lines(buffer, 0, -1, true)))
end

--- Notes the text before an edit, so that a revert to it also takes out a newline that was added since.
---@param buffer integer
function M.remember(buffer)
  if is_missing(buffer) then
    vim.b[buffer].bufmate_unended = vim.list_extend(vim.b[buffer].bufmate_unended or {}, { digest(buffer) })
  end
end

---@param buffer integer
---@param write fun()
function M.preserving(buffer, write)
  local options, unended = vim.bo[buffer], vim.b[buffer].bufmate_unended
  if not (is_missing(buffer) or unended and vim.list_contains(unended, digest(buffer))) then
    return write()
  end
  local fixes = options.fixendofline
  options.endofline, options.fixendofline = false, false
  local ok, failure = pcall(write)
  options.fixendofline = fixes
  if not ok then
    error(failure, 0)
  end
end

return M
