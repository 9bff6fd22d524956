-- What the server has told us, for the views to draw.

---@class bufmate.Block
---@field kind 'user'|'text'|'reasoning'|'tool'|'notice'|'warning'|'no_model'|'next_step'
---@field text string for a tool, its output
---@field turn_id? string the turn that this message of the user's started
---@field attached? bufmate.Attached what went with that message
---@field is_replaced? boolean the model has forgotten that message
---@field continues? boolean it is a further part of the long answer above
---@field is_continued? boolean
---@field fence? string the line that opened the code block in which this part starts
---@field tool? string
---@field title? string
---@field summary? string
---@field diff? string
---@field path? string
---@field ok? boolean nil while the tool runs
---@field expanded? boolean
---@field drawn? bufmate.Canvas cleared when the block changes

---@class bufmate.State
---@field chat_id? string
---@field blocks bufmate.Block[]
---@field running boolean
---@field summary? string the model, mode and tokens
---@field title? string the chat's
---@field tasks bufmate.Task[] what runs in the background
---@field retry? { due: integer, attempt: integer, reason: string }
---@field waiting? string what the turn waits for
---@field approvals bufmate.Approval[] of the chat in view; the first is on show
---@field active_chats bufmate.ChatSummary[] with work under way or with news
---@field seen? string the approval that the user has had in view, and so may answer
---@field hunks bufmate.Hunk[]
local M = { blocks = {}, running = false, tasks = {}, approvals = {}, active_chats = {}, hunks = {} }

local FRAME_MS = 30
local announcing = false

--- Tells the views, at most once a frame.
function M.changed()
  if announcing then
    return
  end
  announcing = true
  vim.defer_fn(function()
    announcing = false
    vim.api.nvim_exec_autocmds('User', { pattern = 'BufmateChanged', modeline = false })
    vim.cmd.redrawstatus({ bang = true })
  end, FRAME_MS)
end

return M
