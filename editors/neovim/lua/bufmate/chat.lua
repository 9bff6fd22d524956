-- The current chat: sends its messages and turns its events into blocks.

local approvals = require('bufmate.approvals')
local markdown = require('bufmate.markdown')
local notify = require('bufmate.notify')
local rewrite = require('bufmate.rewrite')
local server = require('bufmate.server')
local state = require('bufmate.state')

local M = {}

--- Enough for the end of a command's live output; the finished call brings its own.
local LIVE_OUTPUT_BYTES = 16384
local STREAMED = { text = true, reasoning = true, retry = true, waiting = true, discard = true }

---@type table<string, bufmate.Block>
local running_calls = {}
--- Where a `discard` cuts: a count of blocks, and the length of the last one's text.
local kept = { blocks = 0, bytes = 0 }
--- Messages that wait for the first one to give the chat its id.
---@type fun()[]?
local queued
--- The turn that has started, until its first message comes.
---@type string?
local opening_turn
--- The chats whose draft has come up for review. Only a resume brings that back after a restart.
---@type table<string, true>
local chats_with_drafts = {}
--- The chats that the user has left, whose turns go on out of view.
---@type table<string, true>
local left = {}

---@param block bufmate.Block
local function add(block)
  table.insert(state.blocks, block)
  return block
end

--- Turns the finished parts of the last block into blocks that need no further drawing.
local function settle()
  local last = state.blocks[#state.blocks]
  local parts = markdown.parts(last.text, last.fence)
  for index = 2, #parts do
    last.text, last.is_continued = parts[index - 1].text, true
    if kept.blocks == #state.blocks and kept.bytes > #last.text then
      kept = { blocks = kept.blocks + 1, bytes = kept.bytes - #last.text }
    end
    last = add({ kind = 'text', text = parts[index].text, fence = parts[index].fence, continues = true })
  end
end

---@param event bufmate.Event
local function stream(event)
  local last = state.blocks[#state.blocks]
  if last and last.kind == event.type then
    last.text, last.drawn = last.text .. event.text, nil
  elseif event.text ~= '' then
    add({ kind = event.type, text = event.text })
  end
  if event.type == 'text' and event.text:find('\n', 1, true) then
    settle()
  end
end

local function count_down()
  state.changed()
  if state.retry and state.retry.due > vim.uv.now() then
    vim.defer_fn(count_down, 250)
  end
end

local function end_turn()
  for _, call in pairs(running_calls) do
    call.ok, call.summary, call.drawn = false, 'interrupted', nil
  end
  running_calls, state.running, state.retry, state.waiting = {}, false, nil, nil
end

---@type table<string, fun(event: bufmate.Event)>
local drawers = { text = stream, reasoning = stream }

function drawers.turnStarted(event)
  state.running, opening_turn = true, event.turnId
end

function drawers.userMessage(event)
  add({ kind = 'user', text = event.text, turn_id = opening_turn, attached = event.attached })
  opening_turn = nil
end

function drawers.rewound(event)
  local is_reached = false
  for _, block in ipairs(state.blocks) do
    is_reached = is_reached or block.turn_id == event.turnId
    if is_reached and block.kind == 'user' and (block.attached or not vim.startswith(block.text, '/')) then
      block.is_replaced, block.drawn = true, nil
    end
  end
end

function drawers.waiting(event)
  state.waiting = event.text
end

function drawers.retry(event)
  state.retry = { due = vim.uv.now() + event.delayMs, attempt = event.attempt, reason = event.reason }
  count_down()
end

function drawers.discard()
  for index = #state.blocks, kept.blocks + 1, -1 do
    state.blocks[index] = nil
  end
  local last = state.blocks[kept.blocks]
  if last then
    last.text, last.is_continued, last.drawn = last.text:sub(1, kept.bytes), nil, nil
  end
end

function drawers.toolStarted(event)
  running_calls[event.callId] = add({ kind = 'tool', tool = event.tool, title = event.title, text = '' })
end

function drawers.toolOutput(event)
  local call = running_calls[event.callId]
  if call then
    call.text, call.drawn = (call.text .. event.text):sub(-LIVE_OUTPUT_BYTES), nil
  end
end

function drawers.toolFinished(event)
  local call = running_calls[event.callId] or add({ kind = 'tool', tool = event.tool, title = '', text = '' })
  running_calls[event.callId] = nil
  call.ok, call.summary, call.text = event.ok, event.summary, event.output
  call.diff, call.path, call.drawn = event.diff, event.path, nil
end

function drawers.status(event)
  state.summary, state.title, state.tasks = event.summary, event.title, event.tasks or {}
end

function drawers.notice(event)
  add({ kind = event.level == 'warning' and 'warning' or 'notice', text = event.text })
end

function drawers.turnEnded(event)
  end_turn()
  if event.problem == 'noModel' then
    add({ kind = 'no_model', text = '' })
  elseif event.outcome == 'cancelled' then
    add({ kind = 'notice', text = event.message or 'Stopped.' })
  elseif event.outcome ~= 'finished' then
    add({ kind = 'warning', text = event.message or ('The turn ended: %s.'):format(event.outcome) })
  end
  if event.problem == 'key' or event.problem == 'noAddress' then
    add({
      kind = 'next_step',
      text = event.problem == 'key' and 'Say where the API key is' or 'Give the server’s address',
    })
  elseif event.canContinue and event.outcome ~= 'cancelled' and not event.problem then
    add({ kind = 'next_step', text = '' })
  end
end

---@param event bufmate.Event
local function draw(event)
  if event.type ~= 'status' and event.type ~= 'toolOutput' then
    state.retry, state.waiting = nil, nil
  end
  if drawers[event.type] then
    drawers[event.type](event)
  end
  if not STREAMED[event.type] then
    local last = state.blocks[#state.blocks]
    kept = { blocks = #state.blocks, bytes = last and #last.text or 0 }
  end
  state.changed()
end

---@param text string
---@param level? 'info'|'warning'
function M.note(text, level)
  local last = state.blocks[#state.blocks]
  if not last or last.text ~= text then
    draw({ type = 'notice', level = level, text = text })
  end
end

function M.refresh_status()
  local chat_id = state.chat_id
  server.request('chat/status', { chatId = chat_id }, function(status)
    if state.chat_id == chat_id then
      drawers.status(status)
      state.changed()
    end
  end, function(message)
    M.note(message, 'warning')
  end)
end

---@param chat_id string?
local function switch_to(chat_id)
  end_turn()
  left[state.chat_id or ''] = true
  require('bufmate.prompt').switch(state.chat_id, chat_id)
  state.chat_id, state.blocks, kept = chat_id, {}, { blocks = 0, bytes = 0 }
  state.title, state.tasks = nil, {}
  approvals.follow_chat()
  state.changed()
end

--- Shows no chat. The one that is left goes on, and the next message starts another.
function M.leave()
  if state.chat_id and server.running() then
    server.request('chat/leave', { chatId = state.chat_id })
  end
  switch_to(nil)
  M.refresh_status()
end

---@param chat_id string
function M.resume(chat_id)
  server.request('chat/resume', { chatId = chat_id }, function(chat)
    switch_to(chat.chatId)
    for _, event in ipairs(chat.events) do
      draw(event)
    end
    M.refresh_status()
  end)
end

---@param params { chatId: string, unlessWriting: boolean }
function M.on_show(params)
  if not (params.unlessWriting and require('bufmate.prompt').has_text()) then
    M.resume(params.chatId)
  end
end

--- Tells on the command line what the user cannot see in the chat.
---@param event bufmate.Event
---@param is_rewrite boolean its result shows in the file
local function relay(event, is_rewrite)
  local last = state.blocks[#state.blocks]
  if event.type == 'notice' then
    (event.level == 'warning' and notify.warn or notify.info)(event.text)
  elseif event.type ~= 'turnEnded' then
    return
  elseif event.problem == 'noModel' then
    notify.warn('no model is set up yet: name one in :Bufmate settings')
  elseif event.outcome == 'cancelled' then
    notify.info(event.message or 'stopped')
  elseif event.outcome ~= 'finished' then
    notify.warn(event.message or event.outcome)
  elseif not is_rewrite and last and last.kind == 'text' then
    notify.info('finished; :Bufmate shows the answer')
  end
end

---@param chat_id string
---@return boolean
local function is_listed(chat_id)
  return vim.iter(state.active_chats):any(function(chat)
    return chat.chatId == chat_id or vim.list_contains(chat.tries, chat_id)
  end)
end

---@param event bufmate.Event
function M.on_event(event)
  local is_rewrite = rewrite.owns(event)
  if event.type == 'turnEnded' then
    rewrite.on_turn_ended(event)
  end
  if event.type == 'approvalRequested' then
    approvals.requested(event --[[@as bufmate.Approval]])
    if
      approvals.is_draft(event --[[@as bufmate.Approval]])
    then
      chats_with_drafts[event.chatId] = true
    end
  elseif event.type == 'approvalChanged' then
    approvals.changed(event --[[@as bufmate.Approval]])
  elseif event.type == 'approvalResolved' then
    approvals.resolved(event.approvalId, event.resolution)
  elseif event.type == 'userMessage' and event.chatId == state.chat_id then
    approvals.fold_drafts()
  end
  -- A turn that a code action or an LSP command started has a chat that we did not ask for.
  local is_users = event.type == 'turnStarted'
    and not (event.scheduled or event.guest or left[event.chatId] or is_listed(event.chatId))
  if not state.chat_id and not queued and is_users then
    state.chat_id = event.chatId
  end
  local is_current = event.chatId == state.chat_id
  local is_shown = is_current and require('bufmate.transcript').window()
  -- A follow-up ends the rewrite before it, which is no news.
  local is_superseded = is_rewrite and event.type == 'turnEnded' and rewrite.owns(event)
  if (is_current or is_rewrite) and not is_shown and not is_superseded then
    relay(event, is_rewrite)
  end
  if is_current and event.type == 'chatSwitched' then
    M.resume(event.to)
  elseif is_current then
    draw(event)
  end
end

---@param text string
---@param context? bufmate.Context
---@param on_failure? fun()
---@param replaces? { turnId: string, keepsContext: boolean, keptImages: integer[] }
function M.send(text, context, on_failure, replaces)
  if queued then
    return table.insert(queued, function()
      M.send(text, context, on_failure, replaces)
    end)
  end
  local starts_chat = not state.chat_id
  queued = starts_chat and {} or nil
  local function send_queued()
    local waiting = starts_chat and queued or {}
    queued = nil
    for _, send in ipairs(waiting) do
      send()
    end
  end
  local function fail(message)
    M.note(message, 'warning')
    if on_failure then
      on_failure()
    end
    send_queued()
  end

  local params = { chatId = state.chat_id, text = text, context = context and next(context) and context or nil }
  params.replaces = replaces
  server.request('chat/send', params, function(started)
    state.chat_id = state.chat_id or started.chatId
    send_queued()
  end, fail)
end

--- The current chat's id. Without one, tells the user.
---@return string?
function M.required_id()
  return state.chat_id or notify.warn('no chat is open; :Bufmate chats lists them')
end

--- The server stops the chat on show. If that is idle, it says which other chat it has stopped.
function M.stop()
  if not state.running and not state.approvals[1] and not state.active_chats[1] then
    notify.info('nothing is running')
  end
  server.execute('bufmate.stop', {})
end

function M.revert()
  local chat_id = M.required_id()
  if chat_id then
    -- The outcome also comes as events.
    server.request('turn/revert', { chatId = chat_id })
  end
end

function M.redo()
  if M.required_id() then
    M.send('/redo')
  end
end

---@param command string
local function send_in_view(command)
  if M.required_id() then
    require('bufmate.panel').show()
    M.send(command)
  end
end

function M.retry()
  send_in_view('/retry')
end

function M.continue()
  send_in_view('/continue')
end

function M.save()
  M.send('/save')
end

--- Tells of something outside the current chat. An idle chat repeats it, for a user who is typing in the prompt.
---@param params lsp.ShowMessageParams
function M.on_message(params)
  local text = params.message:gsub('^bufmate: ', '')
  local is_problem = params.type <= vim.lsp.protocol.MessageType.Warning
  notify.announce(text, is_problem and vim.log.levels.WARN or vim.log.levels.INFO)
  if not state.running then
    M.note(text, is_problem and 'warning' or 'info')
  end
end

function M.on_server_start()
  if chats_with_drafts[state.chat_id] then
    M.resume(state.chat_id)
  end
end

---@param cause string
function M.on_server_exit(cause)
  for _, task in ipairs(state.tasks) do
    M.note(('`%s` has ended with the server.'):format(task.title), 'warning')
  end
  queued, state.tasks, state.active_chats = nil, {}, {}
  rewrite.forget()
  if state.running then
    end_turn()
    M.note(('The server ended during the turn (%s). Your next message restarts it.'):format(cause), 'warning')
  end
end

return M
