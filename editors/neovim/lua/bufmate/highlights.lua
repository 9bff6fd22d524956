-- The highlight groups. Requiring this module defines them.

local LINKS = {
  BufmateUser = 'Title',
  BufmateMuted = 'Comment',
  BufmateTool = 'Function',
  BufmateOk = 'DiagnosticOk',
  BufmateWarning = 'DiagnosticWarn',
  BufmateError = 'DiagnosticError',
  BufmateChoice = 'Special',
  BufmateKey = 'Special',
  BufmateFile = 'Directory',
  BufmateAdded = 'Added',
  BufmateRemoved = 'Removed',
  BufmateChanged = 'Changed',
  BufmateNewText = 'DiffAdd',
  BufmateOldText = 'DiffDelete',
}

-- A default link outlives `:highlight clear`, so a new colour scheme needs no handling.
for group, target in pairs(LINKS) do
  vim.api.nvim_set_hl(0, group, { link = target, default = true })
end
