-- :Bufmate and its completion.

local approvals = require('bufmate.approvals')
local bufmate = require('bufmate')
local chat = require('bufmate.chat')
local chats = require('bufmate.chats')
local context = require('bufmate.context')
local draft_files = require('bufmate.draft_files')
local notify = require('bufmate.notify')
local panel = require('bufmate.panel')
local review = require('bufmate.review')
local server = require('bufmate.server')
local state = require('bufmate.state')

local M = {}

--- Either an action, or a group of further subcommands with a default.
---@class bufmate.Subcommand
---@field run? fun(argument: string, selection: bufmate.Context?)
---@field complete? fun(argument: string): string[] an action without it takes no argument
---@field group? table<string, bufmate.Subcommand>
---@field default? string

--- Neovim replaces only the last word, also of a candidate that has several.
---@param candidates string[]
---@param typed string
---@return string[]
local function matching(candidates, typed)
  local word_start, found = #typed - #typed:match('%S*$') + 1, {}
  for _, candidate in ipairs(candidates) do
    if vim.startswith(candidate, typed) then
      table.insert(found, candidate:sub(word_start))
    end
  end
  return found
end

---@param list fun(): string[]
---@return fun(argument: string): string[]
local function one_of(list)
  return function(argument)
    return matching(list(), argument)
  end
end

local function free_text()
  return {}
end

---@param text string
---@return string[]
local function complete_message(text)
  ---@type bufmate.Completions?
  local found = server.fetch('chat/complete', { text = text })
  if not found then
    return {}
  end
  local word_start = text:sub(1, #text - #found.replace):match('%S*$')
  return vim.tbl_map(function(item)
    return word_start .. item.label
  end, found.items)
end

---@param name 'model'|'mode'
---@return bufmate.Subcommand
local function setting(name)
  local prefix = ('/%s '):format(name)
  return {
    run = function(value)
      ---@type bufmate.Completions?
      local found = value == '' and server.fetch('chat/complete', { text = prefix }) or nil
      if not found or #found.items == 0 then
        return bufmate.ask(vim.trim(prefix .. value))
      end
      vim.ui.select(found.items, {
        prompt = ('Choose a %s:'):format(name),
        format_item = function(item)
          return vim.trim(('%-6s  %s'):format(item.label, item.detail or ''))
        end,
      }, function(item)
        if item then
          bufmate.ask(prefix .. item.label)
        end
      end)
    end,
    complete = function(argument)
      return complete_message(prefix .. argument)
    end,
  }
end

---@param decision 'keep'|'reject'
---@return bufmate.Subcommand
local function ruling(decision)
  return {
    run = function(scope)
      review.decide(decision, scope == '' and 'hunk' or scope)
    end,
    complete = one_of(function()
      return { 'hunk', 'file', 'all' }
    end),
  }
end

---@param action function
---@param ... any
---@return bufmate.Subcommand
local function plain(action, ...)
  local arguments = { ... }
  return {
    run = function()
      action(unpack(arguments))
    end,
  }
end

---@param action bufmate.ChatAction
---@return bufmate.Subcommand
local function chat_action(action)
  return {
    run = function(id)
      chats.act(id, action)
    end,
    complete = one_of(chats.ids),
  }
end

---@type bufmate.Subcommand
local ROOT = {
  default = 'open',
  group = {
    ask = { run = bufmate.ask, complete = complete_message },
    open = { run = bufmate.ask },
    chat = plain(panel.read),
    rewrite = { run = require('bufmate.rewrite').start, complete = free_text },
    retry = plain(chat.retry),
    continue = plain(chat.continue),
    edit = plain(panel.edit),
    tasks = {
      run = function(argument)
        bufmate.ask(vim.trim('/tasks ' .. argument))
      end,
      complete = function(argument)
        return complete_message('/tasks ' .. argument)
      end,
    },
    settings = plain(require('bufmate.settings').open),
    close = plain(panel.close),
    toggle = plain(panel.toggle),
    new = {
      run = function(text, selection)
        chat.leave()
        bufmate.ask(text, selection)
      end,
      complete = complete_message,
    },
    stop = plain(chat.stop),
    model = setting('model'),
    mode = setting('mode'),
    approve = {
      run = function(decision)
        approvals.approve(decision == '' and 'once' or decision)
      end,
      complete = one_of(approvals.decisions),
    },
    reject = { run = approvals.reject, complete = free_text },
    answer = {
      run = approvals.answer,
      complete = one_of(function()
        return state.approvals[1] and state.approvals[1].options or {}
      end),
    },
    diff = plain(require('bufmate.diff').open),
    draft = { run = draft_files.open_named, complete = one_of(draft_files.names) },
    revert = plain(chat.revert),
    redo = plain(chat.redo),
    save = plain(chat.save),
    log = plain(require('bufmate.log').open),
    chats = {
      default = 'list',
      group = {
        list = plain(chats.resume, ''),
        resume = { run = chats.resume, complete = one_of(chats.ids) },
        stop = chat_action('stop'),
        accept = chat_action('accept'),
        discard = chat_action('discard'),
        adapt = chat_action('adapt'),
        rename = { run = chats.rename, complete = free_text },
        export = {
          run = chats.export,
          complete = function(argument)
            return vim.fn.getcompletion(argument, 'file')
          end,
        },
        delete = { run = chats.delete, complete = one_of(chats.ids) },
      },
    },
    review = {
      default = 'list',
      group = {
        list = plain(review.list),
        next = plain(review.jump, 1),
        previous = plain(review.jump, -1),
        old = plain(review.show_old_text),
        keep = ruling('keep'),
        reject = ruling('reject'),
      },
    },
  },
}

---@param invocation vim.api.keyset.create_user_command.command_args
function M.run(invocation)
  local subcommand, argument, name = ROOT, vim.trim(invocation.args), ''
  while subcommand.group do
    name, argument = argument:match('^(%S*)%s*(.*)$')
    subcommand = subcommand.group[name == '' and subcommand.default or name]
    if not subcommand then
      return notify.warn(('no subcommand "%s"; to send a message, use :Bufmate ask {text}'):format(name))
    end
  end
  if argument ~= '' and not subcommand.complete then
    return notify.warn(('"%s" takes no argument'):format(name))
  end
  local selection = invocation.range > 0 and context.of_lines(invocation.line1, invocation.line2) or nil
  if invocation.range > 0 and not selection then
    return notify.warn('a range needs a buffer with a file name')
  end
  subcommand.run(argument, selection)
end

---@param line string the command line up to the cursor
---@return string[]
function M.complete(line)
  local subcommand, argument = ROOT, line:match('%f[%a]B%a*%s+(.*)$') or ''
  while subcommand and subcommand.group do
    local name, rest = argument:match('^(%S+)%s+(.*)$')
    if not name then
      local names = vim.tbl_keys(subcommand.group)
      table.sort(names)
      return matching(names, argument)
    end
    subcommand, argument = subcommand.group[name], rest
  end
  return subcommand and subcommand.complete and subcommand.complete(argument) or {}
end

return M
