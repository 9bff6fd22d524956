-- The end of the chat: what waits for the user, or else what the agent is doing.

local Canvas = require('bufmate.canvas')
local keys = require('bufmate.keys')
local other_chats = require('bufmate.other_chats')
local question = require('bufmate.question')
local state = require('bufmate.state')

local M = {}

---@param canvas bufmate.Canvas
local function draw_tasks(canvas)
  for _, task in ipairs(state.tasks) do
    local stop = { (' · /tasks stop %s'):format(task.id), 'BufmateMuted' }
    canvas:line({
      { '● ', 'BufmateWarning' },
      { task.kind == 'agent' and 'Agent: ' or 'Running: ', 'BufmateTool' },
      { task.title },
      stop,
    })
  end
end

---@param width integer
---@param height integer
---@return bufmate.Canvas
function M.draw(width, height)
  local canvas, retry = Canvas.new(), state.retry
  other_chats.draw(canvas)
  if state.approvals[1] then
    local request = Canvas.new()
    question.draw(request, state.approvals[1], width, height - canvas:height(width))
    canvas.detail = request.detail and { above = #canvas.lines + request.detail.above, count = request.detail.count }
    canvas:append(request)
    return canvas
  end
  draw_tasks(canvas)
  if retry then
    local seconds = math.ceil((retry.due - vim.uv.now()) / 1000)
    local when = seconds > 0 and ('in %d s'):format(seconds) or 'now'
    canvas:line({ { ('Retrying %s (attempt %d): %s'):format(when, retry.attempt, retry.reason), 'BufmateWarning' } })
  elseif state.running then
    local stop = (vim.bo.filetype == 'bufmate' and 'Ctrl-C' or keys.hint('stop')) .. ' stops'
    canvas:line({ { (state.waiting or 'Working…') .. '  ' .. stop, 'BufmateMuted' } })
  elseif #state.hunks > 0 then
    local count = #state.hunks == 1 and '1 change' or #state.hunks .. ' changes'
    canvas:line(
      { { count .. ' to review', 'BufmateChanged' }, { '  ' .. keys.hint('review'), 'BufmateMuted' } },
      function()
        require('bufmate.review').list()
      end
    )
  elseif #state.blocks == 0 then
    canvas:line({ { 'Ask about your code, or for a change.' } })
    canvas:line({})
    for _, tip in ipairs({
      { '@path', 'mentions a file' },
      { '/', 'lists commands' },
      { ':help bufmate', 'has the rest' },
    }) do
      canvas:line({ { ('%-15s'):format(tip[1]), 'BufmateChoice' }, { tip[2], 'BufmateMuted' } })
    end
  end
  return canvas
end

return M
