-- Messages that never cause "Press ENTER": one at a time, on one line.

local M = {}

local READING_MS = 2000
--- Enough for the `/resume ID` that ends an announcement.
local ID_CHARACTERS = 29

---@type { text: string, level: integer }?
local waiting
--- The first is on show, or is about to be.
---@type { text: string, level: integer }[]
local announcements = {}

---@param text string
---@param kept? integer how many characters at the end to keep, if there is room
---@return string
local function fit(text, kept)
  local line = vim.fn.strtrans(('bufmate: ' .. text):gsub('%s+', ' ') .. '')
  local room = math.max(vim.v.echospace - 1, 10)
  if vim.fn.strdisplaywidth(line) <= room then
    return line
  end
  local tail = vim.fn.strcharpart(line, vim.fn.strchars(line) - (kept or 0))
  tail = vim.fn.strdisplaywidth(tail) < room and tail or ''
  line = vim.fn.strcharpart(line, 0, room)
  while vim.fn.strdisplaywidth(line .. tail) >= room do
    line = vim.fn.strcharpart(line, 0, vim.fn.strchars(line) - 1)
  end
  return line .. '…' .. tail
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

local function announce_next()
  local message = announcements[1]
  if not message then
    return
  elseif waiting or vim.fn.mode():match('^[criR]') then
    -- In Insert mode, 'showmode' would wipe it at once.
    vim.defer_fn(announce_next, 200)
    return
  end
  vim.cmd.redraw()
  vim.notify(fit(message.text, ID_CHARACTERS), message.level)
  vim.defer_fn(function()
    table.remove(announcements, 1)
    announce_next()
  end, READING_MS)
end

--- Unlike the others, it waits for its turn instead of giving way to a later message.
---@param text string
---@param level integer
function M.announce(text, level)
  table.insert(announcements, { text = text, level = level })
  if #announcements == 1 then
    vim.schedule(announce_next)
  end
end

return M
