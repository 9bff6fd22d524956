-- Highlights one message by itself, so that an open fence in it cannot restyle or conceal what follows.

local Canvas = require('bufmate.canvas')

local M = {}

--- Parsing runs again for each piece of a stream.
local MAX_HIGHLIGHTED_BYTES = 32768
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
      local options = { end_row = end_row, end_col = end_column } ---@type vim.api.keyset.set_extmark
      if CONCEALED[node:type()] then
        options.conceal = ''
      elseif not NOT_HIGHLIGHTS[name] and not vim.startswith(name, '_') then
        options.hl_group = ('@%s.%s'):format(name, language)
        options.priority = language == 'markdown' and 100 or 101
      end
      if options.conceal or options.hl_group then
        table.insert(canvas.marks, { row = row, column = column, options = options })
      end
    end
  end)
end

---@param text string
---@param group? string for the text that Markdown gives no style
---@return bufmate.Canvas
function M.draw(text, group)
  local canvas = Canvas.new()
  for _, line in ipairs(Canvas.split((text:gsub('^\n+', ''):gsub('\n+$', '')))) do
    canvas:line({ { line, group } })
  end
  for _, mark in ipairs(canvas.marks) do
    mark.options.priority = 99
  end
  if #canvas.lines > 0 and #text <= MAX_HIGHLIGHTED_BYTES then
    -- Some builds of Neovim lack the parser; the text is then plain.
    pcall(highlight, canvas, table.concat(canvas.lines, '\n') .. '\n')
  end
  return canvas
end

return M
