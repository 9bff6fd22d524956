-- The buffers of a draft's files. Each says what it is, and has no language server but bufmate: the others would look
-- at the file without its project, and report false errors.

local M = {}

local group = vim.api.nvim_create_augroup('bufmate.draft_buffers', {})

--- The file's name in the project, if this buffer holds a draft's version of it.
---@param buffer integer
---@return string?
function M.name_of(buffer)
  return vim.api.nvim_buf_get_name(buffer):match('/chats/[^/]+%.files/in%-draft/(.+)$')
end

---@param buffer integer
local function label_window(buffer)
  local name = assert(M.name_of(buffer)):gsub('%%', '%%%%')
  local results = "%{v:lua.require'bufmate.checks'.status()}"
  vim.wo[0][0].winbar = (' %%#BufmateWarning#In the draft:%%* %%<%s %%m%%= %s '):format(name, results)
end

--- Some plugins start servers without vim.lsp.enable(), and a server can report after it has been detached.
---@param buffer integer
local function turn_away_other_servers(buffer)
  vim.api.nvim_create_autocmd('LspAttach', {
    group = group,
    buffer = buffer,
    callback = vim.schedule_wrap(function(event)
      local client = vim.lsp.get_client_by_id(event.data.client_id)
      if client and client.name ~= 'bufmate' and vim.lsp.buf_is_attached(buffer, client.id) then
        vim.lsp.buf_detach_client(buffer, client.id)
        vim.diagnostic.enable(false, { bufnr = buffer, ns_id = vim.lsp.diagnostic.get_namespace(client.id) })
      end
    end),
  })
end

--- Runs before each read of such a file.
---@param buffer integer
function M.prepare(buffer)
  if not M.name_of(buffer) then
    return
  end
  require('bufmate.highlights')
  vim.api.nvim_clear_autocmds({ group = group, buffer = buffer })
  -- vim.lsp.enable() starts no server for a buffer that has a 'buftype' while its file type is detected.
  vim.bo[buffer].buftype = 'acwrite'
  vim.api.nvim_create_autocmd('BufReadPost', {
    group = group,
    buffer = buffer,
    callback = function()
      vim.bo[buffer].buftype = ''
    end,
  })
  vim.api.nvim_create_autocmd('BufWinEnter', {
    group = group,
    buffer = buffer,
    callback = function()
      label_window(buffer)
    end,
  })
  turn_away_other_servers(buffer)
end

--- The project's own version of the file, which takes this buffer's place when the draft ends.
---@param buffer integer
---@return string? path
function M.original_of(buffer)
  local name, client = M.name_of(buffer), require('bufmate.server').running()
  local path = name and client and client.root_dir and vim.fs.joinpath(client.root_dir, name)
  return path and (vim.fn.bufloaded(path) == 1 or vim.fn.filereadable(path) == 1) and path or nil
end

return M
