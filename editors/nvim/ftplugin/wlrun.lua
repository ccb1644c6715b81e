-- Until the parser is built, the Vim syntax file does the highlighting.
if vim.treesitter.language.add('wlrun') then
  vim.treesitter.start()
  vim.b.undo_ftplugin = (vim.b.undo_ftplugin or '') .. '\n call v:lua.vim.treesitter.stop()'
end
