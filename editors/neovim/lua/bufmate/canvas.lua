-- Lines with their highlights and actions, ready to be put in a buffer.

require('bufmate.highlights')

---@alias bufmate.Piece [string, string?] text and its highlight group

---@class bufmate.Mark
---@field row integer zero-based
---@field column integer
---@field rows? integer how many rows further down it ends
---@field options vim.api.keyset.set_extmark

---@class bufmate.Canvas
---@field lines string[]
---@field marks bufmate.Mark[]
---@field actions table<integer, fun()> what Enter does, by one-based line
local Canvas = { PRIORITY = 100 }
Canvas.__index = Canvas

---@return bufmate.Canvas
function Canvas.new()
  return setmetatable({ lines = {}, marks = {}, actions = {} }, Canvas)
end

--- The lines of a text, where a final newline starts no further one.
---@param text string
---@return string[]
function Canvas.split(text)
  return text == '' and {} or vim.split((text:gsub('\r?\n$', '')), '\r?\n')
end

---@param pieces bufmate.Piece[]
---@param action? fun()
function Canvas:line(pieces, action)
  local row, line = #self.lines, ''
  for _, piece in ipairs(pieces) do
    local text = piece[1]:gsub('\n', ' ')
    if piece[2] then
      local options = { end_col = #line + #text, hl_group = piece[2], priority = Canvas.PRIORITY }
      table.insert(self.marks, { row = row, column = #line, options = options })
    end
    line = line .. text
  end
  self.lines[row + 1], self.actions[row + 1] = line, action
end

--- Marks the lines from `first` on with a bar, which also runs beside their wrapped parts.
---@param first integer zero-based
---@param group string
function Canvas:bar(first, group)
  for row = first, #self.lines - 1 do
    local options = { virt_text = { { '▎', group } }, virt_text_win_col = 0, virt_text_repeat_linebreak = true }
    table.insert(self.marks, { row = row, column = 0, options = options })
  end
end

return Canvas
