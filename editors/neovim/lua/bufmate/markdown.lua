-- Highlights one message by itself, so that an open fence in it cannot restyle or conceal what follows.

local Canvas = require('bufmate.canvas')

local M = {}

--- A section is parsed again for each piece of a stream.
local MAX_HIGHLIGHTED_BYTES = 16384
local CONCEALED = { emphasis_delimiter = true, code_span_delimiter = true }
local NOT_HIGHLIGHTS = { spell = true, nospell = true, conceal = true }

---@param canvas bufmate.Canvas
---@param source string
local function highlight(canvas, source)
  local parser = vim.treesitter.get_string_parser(source, 'markdown')
  parser:parse(true)
  parser:for_each_tree(function(tree, language_tree)
    local language = language_tree:lang()
    local query = vim.treesitter.query.get(language, 'highlights')
    if not query then
      return
    end
    for id, node in query:iter_captures(tree:root(), source) do
      local name = query.captures[id]
      local row, column, end_row, end_column = node:range()
      if end_row >= #canvas.lines then
        end_row, end_column = #canvas.lines - 1, #canvas.lines[#canvas.lines]
      end
      local options = { end_col = end_column } ---@type vim.api.keyset.set_extmark
      if CONCEALED[node:type()] then
        options.conceal = ''
      elseif not NOT_HIGHLIGHTS[name] and not vim.startswith(name, '_') then
        options.hl_group = ('@%s.%s'):format(name, language)
        options.priority = language == 'markdown' and Canvas.PRIORITY + 1 or Canvas.PRIORITY + 2
      end
      if options.conceal or options.hl_group then
        table.insert(canvas.marks, { row = row, column = column, rows = end_row - row, options = options })
      end
    end
  end)
end

--- Cuts where no Markdown construct goes on: at an unindented line after a blank one, outside fences.
---@param lines string[]
---@return string[][]
local function sections(lines)
  local found, fence = {}, nil
  for index, line in ipairs(lines) do
    if index == 1 or not fence and lines[index - 1] == '' and line:match('^%S') then
      table.insert(found, {})
    end
    table.insert(found[#found], line)
    local marker = line:match('^%s*(```+)[^`]*$') or line:match('^%s*(~~~+)')
    if not fence then
      fence = marker
    elseif marker and vim.startswith(marker, fence) and vim.trim(line) == marker then
      fence = nil
    end
  end
  return found
end

--- The sections of the last message drawn, by their text. A stream changes only the final one.
---@type table<string, bufmate.Canvas>
local recent = {}

---@param text string
---@param group? string for the text that Markdown gives no style
---@return bufmate.Canvas
function M.draw(text, group)
  local canvas, drawn = Canvas.new(), {}
  for _, lines in ipairs(sections(Canvas.split((text:gsub('^\n+', ''):gsub('\n+$', ''))))) do
    local source = table.concat(lines, '\n') .. '\n'
    local section = recent[source]
    if not section then
      section = Canvas.new()
      section.lines = lines
      if #source <= MAX_HIGHLIGHTED_BYTES then
        -- Some builds of Neovim lack the parser; the text is then plain.
        pcall(highlight, section, source)
      end
    end
    drawn[source] = section
    local top = #canvas.lines
    for _, line in ipairs(lines) do
      canvas:line({ { line, group } })
    end
    for _, mark in ipairs(section.marks) do
      table.insert(
        canvas.marks,
        { row = top + mark.row, column = mark.column, rows = mark.rows, options = mark.options }
      )
    end
  end
  recent = drawn
  return canvas
end

return M
