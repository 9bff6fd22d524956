if vim.g.loaded_bufmate then
  return
end
vim.g.loaded_bufmate = true

vim.api.nvim_create_user_command('Bufmate', function(invocation)
  require('bufmate.command').run(invocation)
end, {
  desc = 'Work with the bufmate coding agent',
  nargs = '*',
  range = true,
  complete = function(_, line, column)
    return require('bufmate.command').complete(line:sub(1, column))
  end,
})

for name, arguments in pairs({
  ['ask'] = 'ask',
  ['chat'] = 'chat',
  ['rewrite'] = 'rewrite',
  ['retry'] = 'retry',
  ['toggle'] = 'toggle',
  ['new'] = 'new',
  ['stop'] = 'stop',
  ['approve'] = 'approve',
  ['reject'] = 'reject',
  ['diff'] = 'diff',
  ['chats'] = 'chats',
  ['revert'] = 'revert',
  ['redo'] = 'redo',
  ['save'] = 'save',
  ['review'] = 'review list',
  ['next-hunk'] = 'review next',
  ['previous-hunk'] = 'review previous',
  ['old-text'] = 'review old',
  ['keep-hunk'] = 'review keep',
  ['reject-hunk'] = 'review reject',
}) do
  local command = 'Bufmate ' .. arguments
  vim.api.nvim_set_keymap('n', '<Plug>(bufmate-' .. name .. ')', '<Cmd>' .. command .. '<CR>', { desc = command })
end
for _, name in ipairs({ 'ask', 'rewrite' }) do
  local options = { noremap = true, silent = true }
  vim.api.nvim_set_keymap('x', '<Plug>(bufmate-' .. name .. ')', ':Bufmate ' .. name .. '<CR>', options)
end

vim.api.nvim_create_autocmd('BufReadPre', {
  group = vim.api.nvim_create_augroup('bufmate.drafts', {}),
  pattern = '*.files/in-draft/*',
  callback = function(event)
    require('bufmate.draft_buffers').prepare(event.buf)
  end,
})

-- vim.lsp.enable() attaches on FileType, which misses files that have none, and buffers that get a name later.
vim.api.nvim_create_autocmd({ 'BufNewFile', 'BufReadPost', 'BufWritePost', 'BufFilePost' }, {
  group = vim.api.nvim_create_augroup('bufmate.attach', {}),
  callback = function(event)
    vim.b[event.buf].bufmate_unwritten = event.event == 'BufNewFile' or nil
    -- After `:file`, Neovim guards the file of that name until the buffer is written there or read from there.
    if event.event == 'BufFilePost' then
      vim.b[event.buf].bufmate_has_taken_name = require('bufmate.buffers').differs_from_file(event.buf) or nil
    elseif event.match == vim.api.nvim_buf_get_name(event.buf) then
      vim.b[event.buf].bufmate_has_taken_name = nil
    end
    if package.loaded['vim.lsp'] then
      vim.schedule(function()
        require('bufmate.server').attach(event.buf, event.event ~= 'BufWritePost')
      end)
    end
  end,
})
