-- :Bufmate settings

local context = require('bufmate.context')
local server = require('bufmate.server')

local M = {}

--- Opens the user's config.toml, which the server creates if need be.
function M.open()
  server.execute('bufmate.openSettings', {}, function(result)
    context.enter_editing_window()
    vim.cmd('silent hide edit ' .. vim.fn.fnameescape(result.path))
  end)
end

return M
