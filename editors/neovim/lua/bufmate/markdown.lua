-- Highlights one message by itself, so that an open fence in it cannot restyle or conceal what follows.

local Canvas = require('bufmate.canvas')

local M = {}

--- A section is parsed again for each piece of a stream.
local MAX_HIGHLIGHTED_BYTES = 16384
--- A long answer is cut into parts: from the first size on between paragraphs, and from the second at any line.
local PART_BYTES = { wanted = 512, most = 4096 }
local CONCEALED = { emphasis_delimiter = true, code_span_delimiter = true }
local EMPHASIS = { emphasis = true, strong_emphasis = true, strikethrough = true, emphasis_delimiter = true }
local NOT_HIGHLIGHTS = { spell = true, nospell = true, conceal = true }

---@param canvas bufmate.Canvas
---@param source string
---@param has_emphasis boolean
local function highlight(canvas, source, has_emphasis)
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
      if (options.conceal or options.hl_group) and (has_emphasis or not EMPHASIS[node:type()]) then
        table.insert(canvas.marks, { row = row, column = column, rows = end_row - row, options = options })
      end
    end
  end)
end

--- The line that opened the code block that is still open after `line`.
---@param fence string? the same before it
---@param line string
---@return string?
local function fence_after(fence, line)
  local marker = line:match('^%s*(```+)[^`]*$') or line:match('^%s*(~~~+)')
  if not marker then
    return fence
  elseif not fence then
    return line
  end
  local closes = vim.startswith(marker, fence:match('[`~]+')) and vim.trim(line) == marker
  return not closes and fence or nil
end

--- Cuts a text into parts that can be drawn by themselves, so that a stream redraws only the last.
---@param text string
---@param fence? string the line that opened the code block in which the text starts
---@return { text: string, fence?: string }[]
function M.parts(text, fence)
  local parts, start, previous = { { text = text, fence = fence } }, 1, nil
  local at = 1
  for line in text:gmatch('([^\n]*)\n') do
    local size, is_outermost = at - start, previous == '' and line:match('^%S')
    -- A cut in code may fall inside a string, so code gets longer parts.
    local wanted = fence and PART_BYTES.most / 2 or PART_BYTES.wanted
    if is_outermost and size >= wanted or size >= PART_BYTES.most and line ~= '' then
      parts[#parts].text, start = text:sub(start, at - 1), at
      table.insert(parts, { fence = fence })
    end
    fence, previous, at = fence_after(fence, line), line, at + #line + 1
  end
  parts[#parts].text = text:sub(start)
  return parts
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
    fence = fence_after(fence, line)
  end
  return found
end

--- The sections of the last message drawn, by their kind and text. A stream changes only the final one.
---@type table<string, bufmate.Canvas>
local recent = {}

---@param block bufmate.Block
---@param group? string for the text that Markdown gives no style
---@return bufmate.Canvas
function M.draw(block, group)
  local canvas, drawn, text = Canvas.new(), {}, block.text
  -- bufmate's own messages name files such as `__init__.py` outside backticks.
  local has_emphasis = block.kind == 'text'
  text = block.continues and text or text:gsub('^\n+', '')
  text = block.is_continued and text or text:gsub('\n+$', '')
  -- The parser needs the line that opened the code block, but that is on the screen already.
  for index, lines in ipairs(sections(Canvas.split(block.fence and block.fence .. '\n' .. text or text))) do
    local hidden = index == 1 and block.fence and 1 or 0
    local source = table.concat(lines, '\n') .. '\n'
    local key = block.kind .. source
    local section = recent[key]
    if not section then
      section = Canvas.new()
      section.lines = lines
      if #source <= MAX_HIGHLIGHTED_BYTES then
        -- Some builds of Neovim lack the parser; the text is then plain.
        pcall(highlight, section, source, has_emphasis)
      end
    end
    drawn[key] = section
    local top = #canvas.lines
    for row = hidden + 1, #lines do
      canvas:line({ { lines[row], group } })
    end
    for _, mark in ipairs(section.marks) do
      local first, last = math.max(mark.row, hidden), mark.row + mark.rows
      if first <= last then
        local column = first == mark.row and mark.column or 0
        table.insert(
          canvas.marks,
          { row = top + first - hidden, column = column, rows = last - first, options = mark.options }
        )
      end
    end
  end
  recent = drawn
  return canvas
end

return M
