---@type vim.lsp.Config
return {
  cmd = { 'wlrun', 'lsp' },
  filetypes = { 'wlrun' },
  root_markers = { '.git' },
}
