-- Messages that never cause "Press ENTER": one at a time, on one line.

local M = {}

---@type { text: string, level: integer }?
local waiting

---@param text string
---@return string
local function fit(text)
  local line = vim.fn.strtrans(('bufmate: ' .. text):gsub('%s+', ' ') .. '')
  local room = math.max(vim.v.echospace - 1, 10)
  if vim.fn.strdisplaywidth(line) <= room then
    return line
  end
  line = vim.fn.strcharpart(line, 0, room)
  while vim.fn.strdisplaywidth(line) >= room do
    line = vim.fn.strcharpart(line, 0, vim.fn.strchars(line) - 1)
  end
  return line .. '…'
end

local function flush()
  if vim.fn.mode():match('^[cr]') then
    vim.defer_fn(flush, 200)
    return
  end
  local message = assert(waiting)
  waiting = nil
  -- Without it, a message that is still on the screen would scroll.
  vim.cmd.redraw()
  vim.notify(fit(message.text), message.level)
end

---@param text string
---@param level integer
local function show(text, level)
  if not waiting then
    vim.schedule(flush)
  end
  waiting = { text = text, level = level }
end

---@param text string
---@return nil
function M.info(text)
  show(text, vim.log.levels.INFO)
end

---@param text string
---@return nil
function M.warn(text)
  show(text, vim.log.levels.WARN)
end

---@param params lsp.ShowMessageParams
function M.from_server(params)
  local is_problem = params.type <= vim.lsp.protocol.MessageType.Warning
  show((params.message:gsub('^bufmate: ', '')), is_problem and vim.log.levels.WARN or vim.log.levels.INFO)
end

return M
