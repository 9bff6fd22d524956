-- Lines with their highlights and actions, ready to be put in a buffer.

require('bufmate.highlights')

local GAP = '  '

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
---@field sections table<integer, bufmate.Section> the file that a line of a review's list stands for
---@field chats table<integer, string> the id of the other chat that a line stands for
---@field detail? { above: integer, count: integer } the lines that show a request's `detail`, from its start
local Canvas = { PRIORITY = 100 }
Canvas.__index = Canvas

---@return bufmate.Canvas
function Canvas.new()
  return setmetatable({ lines = {}, marks = {}, actions = {}, sections = {}, chats = {} }, Canvas)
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

--- How much a wrapped row holds. It is indented, and breaks between words.
---@param width integer
---@return integer
function Canvas.wrapped_width(width)
  return math.max(width - 10, 1)
end

--- About how many rows of a window a line takes.
---@param line string
---@param width integer
---@return integer
function Canvas.rows(line, width)
  local cells = vim.fn.strdisplaywidth(line)
  return cells <= width and 1 or math.ceil(cells / Canvas.wrapped_width(width))
end

--- About how many rows of a window its lines take.
---@param width integer
---@return integer
function Canvas:height(width)
  local rows = 0
  for _, line in ipairs(self.lines) do
    rows = rows + Canvas.rows(line, width)
  end
  return rows
end

---@param other bufmate.Canvas
function Canvas:append(other)
  local above = #self.lines
  for index, line in ipairs(other.lines) do
    local at = above + index
    self.lines[at], self.actions[at], self.sections[at] = line, other.actions[index], other.sections[index]
  end
  for _, mark in ipairs(other.marks) do
    table.insert(self.marks, vim.tbl_extend('force', mark, { row = above + mark.row }))
  end
end

--- Puts as many items on a line as fit.
---@param items bufmate.Piece[][]
---@param width integer
---@param indent string
function Canvas:flow(items, width, indent)
  local pieces, used = {}, 0
  for _, item in ipairs(items) do
    local size = 0
    for _, piece in ipairs(item) do
      size = size + vim.fn.strdisplaywidth(piece[1])
    end
    if used > 0 and used + #GAP + size > width then
      self:line(pieces)
      pieces, used = {}, 0
    end
    local lead = used == 0 and indent or GAP
    table.insert(pieces, { lead })
    vim.list_extend(pieces, item)
    used = used + #lead + size
  end
  if used > 0 then
    self:line(pieces)
  end
end

--- Sets its marks in a buffer that holds its lines from `row` on.
---@param buffer integer
---@param namespace integer
---@param row integer zero-based
function Canvas:highlight(buffer, namespace, row)
  for _, mark in ipairs(self.marks) do
    local options = mark.options
    options.end_row, options.strict = row + mark.row + (mark.rows or 0), false
    vim.api.nvim_buf_set_extmark(buffer, namespace, row + mark.row, mark.column, options)
  end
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
