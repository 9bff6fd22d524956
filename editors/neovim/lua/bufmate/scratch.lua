-- Buffers that belong to no file.

local M = {}

---@param name string
---@param predecessor? integer an unloaded buffer that still holds the name
---@return integer
function M.named(name, predecessor)
  if predecessor and vim.api.nvim_buf_is_valid(predecessor) then
    vim.api.nvim_buf_delete(predecessor, { force = true })
  end
  local buffer = vim.api.nvim_create_buf(false, true)
  vim.api.nvim_buf_set_name(buffer, name)
  return buffer
end

--- A read-only buffer that goes when its window does.
---@param lines string[]
---@param filetype? string
---@return integer
function M.showing(lines, filetype)
  local buffer = vim.api.nvim_create_buf(false, true)
  vim.api.nvim_buf_set_lines(buffer, 0, -1, true, lines)
  vim.bo[buffer].modifiable = false
  vim.bo[buffer].bufhidden = 'wipe'
  vim.bo[buffer].filetype = filetype or ''
  return buffer
end

return M
