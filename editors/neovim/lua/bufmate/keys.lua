-- The optional global mappings, and the names of the user's own keys for hints.

local M = {}

--- The letters are those of Helix's `Space i`. `visual` is what the key does to a selection.
local KEYS = {
  { key = 'i', action = 'ask', visual = 'ask', description = 'Ask' },
  { key = 'r', action = 'rewrite', visual = 'rewrite', description = 'Rewrite in place' },
  { key = 'c', action = 'chat', visual = 'ask', description = 'Go to the chat' },
  { key = 'y', action = 'approve', description = 'Approve' },
  { key = 'n', action = 'reject', description = 'Reject' },
  { key = 'x', action = 'stop', description = 'Stop' },
  { key = 'k', action = 'keep-hunk', description = 'Keep the hunk' },
  { key = 'd', action = 'reject-hunk', description = 'Drop the hunk' },
  { key = ']', action = 'next-hunk', description = 'Next hunk' },
  { key = '[', action = 'previous-hunk', description = 'Previous hunk' },
}
--- Hints are drawn in every frame of a stream, and listing the mappings is slow.
local REMEMBERED_MS = 2000

---@type { at: integer, keys: table<string, string> }?
local remembered

---@param keys string
---@return string
local function spelled(keys)
  return vim.fn.keytrans(vim.keycode(keys))
end

--- A mapping of the prefix, or a longer one, would also suffer: one of the two would wait for 'timeoutlen'.
---@param mode string
---@param prefix string
---@param key string
---@return boolean
local function is_taken(mode, prefix, key)
  return vim.iter(vim.api.nvim_get_keymap(mode)):any(function(mapping)
    local theirs, does_nothing = spelled(mapping.lhs), mapping.rhs == '' or mapping.rhs == '<Nop>'
    return vim.startswith(theirs, spelled(prefix .. key)) or theirs == spelled(prefix) and not does_nothing
  end)
end

--- Maps each key that the user has left free.
---@param options? { prefix?: string } `<Leader>i` by default
function M.map(options)
  local prefix = options and options.prefix or '<Leader>i'
  for _, entry in ipairs(KEYS) do
    for mode, action in pairs({ n = entry.action, x = entry.visual }) do
      if not is_taken(mode, prefix, entry.key) then
        local plug = ('<Plug>(bufmate-%s)'):format(action)
        vim.keymap.set(mode, prefix .. entry.key, plug, { desc = 'bufmate: ' .. entry.description })
      end
    end
  end
  remembered = nil
end

--- What to type for an action: the user's key for `<Plug>(bufmate-ACTION)`, or else the command.
---@param action string
---@return string
function M.hint(action)
  if not remembered or vim.uv.now() - remembered.at > REMEMBERED_MS then
    remembered = { at = vim.uv.now(), keys = {} }
    for _, mapping in ipairs(vim.api.nvim_get_keymap('n')) do
      local name = (mapping.rhs or ''):match('^<Plug>%(bufmate%-(.+)%)$')
      if name then
        remembered.keys[name] = spelled(mapping.lhs)
      end
    end
  end
  return remembered.keys[action] or (':Bufmate ' .. action)
end

return M
