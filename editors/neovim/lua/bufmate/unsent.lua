-- Keeps what the user wrote in a chat and did not send, also when Neovim quits.

local M = {}

local PRIVATE_FOLDER = '0o700'

--- Nothing leads back to a chat without messages, so a folder has one file for all of those.
---@param chat_id string?
---@return string
local function file_of(chat_id)
  return vim.fs.joinpath(vim.fn.stdpath('state'), 'bufmate-unsent-1', chat_id or vim.fn.sha256(vim.fn.getcwd(-1, -1)))
end

--- Adds to any text that another Neovim has left for the same chat.
---@param chat_id string?
---@param text string
---@return boolean was_kept
function M.keep(chat_id, text)
  local file = file_of(chat_id)
  return vim.trim(text) == ''
    or pcall(function()
      vim.fn.mkdir(vim.fs.dirname(file), 'p', PRIVATE_FOLDER)
      assert(vim.fn.writefile(vim.split(text, '\n', { plain = true }), file, 'a') == 0)
    end)
end

---@param chat_id string?
---@return string
function M.take(chat_id)
  local file = file_of(chat_id)
  local lines = vim.uv.fs_stat(file) and vim.fn.readfile(file) or {}
  os.remove(file)
  return table.concat(lines, '\n')
end

return M
