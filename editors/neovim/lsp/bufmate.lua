---@brief
---
--- bufmate is a coding agent that runs as a language server. See `:help bufmate`.
---
--- Settings go in `init_options`, nested as in its `config.toml`:
---
--- ```lua
--- vim.lsp.config('bufmate', { init_options = { mode = 'edit' } })
--- ```

--- Loads a module only when the server first needs it.
---@param module string
---@param name string
---@return lsp.Handler
local function handler(module, name)
  return function(_, params, context)
    local plain = require('bufmate.server').without_nulls(params)
    return require('bufmate.' .. module)[name](plain, context)
  end
end

---@type vim.lsp.Config
return {
  cmd = { 'bufmate', 'lsp' },
  root_dir = function(buffer, on_dir)
    local server = require('bufmate.server')
    if server.is_file(buffer) then
      on_dir(server.root(buffer))
    end
  end,
  -- A chat reaches across files, so one process serves them all.
  reuse_client = function(client, config)
    return client.name == config.name and not client:is_stopped()
  end,
  capabilities = {
    -- What most servers use: plugins assume one encoding for each buffer.
    general = { positionEncodings = { 'utf-16' } },
    workspace = { workspaceEdit = { documentChanges = true, resourceOperations = { 'create', 'rename', 'delete' } } },
    experimental = {
      bufmate = {
        chat = true,
        review = true,
        open = true,
        save = true,
        reload = true,
        diagnostics = true,
        languageServers = true,
        context = true,
      },
    },
  },
  handlers = {
    ['workspace/applyEdit'] = handler('edit', 'apply'),
    ['window/showMessage'] = handler('chat', 'on_message'),
    ['bufmate/chat/event'] = handler('chat', 'on_event'),
    ['bufmate/chat/show'] = handler('chat', 'on_show'),
    ['bufmate/chat/listChanged'] = handler('other_chats', 'on_changed'),
    ['bufmate/review/changed'] = handler('review', 'on_changed'),
    ['bufmate/editor/open'] = handler('buffers', 'open'),
    ['bufmate/editor/save'] = handler('buffers', 'save'),
    ['bufmate/editor/reload'] = handler('buffers', 'reload'),
    ['bufmate/editor/diagnostics'] = handler('diagnostics', 'collect'),
    ['bufmate/editor/context'] = handler('context', 'report'),
    ['bufmate/editor/check'] = handler('check', 'run'),
    ['bufmate/editor/ask'] = handler('ask', 'answer'),
  },
  commands = {
    ['bufmate.prompt'] = function(command)
      local argument = require('bufmate.server').without_nulls(command.arguments[1])
      require('bufmate').ask(argument.text, argument.context)
    end,
    ['bufmate.promptRewrite'] = function(command)
      local argument = require('bufmate.server').without_nulls(command.arguments[1])
      require('bufmate.rewrite').start(nil, argument.context)
    end,
  },
  on_init = function(client)
    require('bufmate.lifecycle').started(client)
  end,
  on_exit = vim.schedule_wrap(function(code, signal)
    require('bufmate.lifecycle').exited(code, signal)
  end),
}
