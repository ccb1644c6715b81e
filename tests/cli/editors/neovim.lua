-- Edits w.wl as a user would, with the set-up that docs/editors.md gives, and prints what Neovim shows.
vim.opt.runtimepath:append({ arg[1] .. "/vim", arg[1] .. "/nvim" })
vim.cmd("filetype on | runtime! ftdetect/*.vim")
vim.lsp.enable("wlrun")
vim.cmd.edit("w.wl")

local function wait_until(what, has_happened)
  assert(vim.wait(60000, has_happened, 10), "waited in vain for " .. what)
end

local function errors()
  return vim.diagnostic.get(0, { severity = vim.diagnostic.severity.ERROR })
end

local seen = {}
wait_until("diagnostics", function() return #errors() > 0 end)
seen.diagnostics = vim.tbl_map(function(own)
  return { own.code, vim.api.nvim_buf_get_text(0, own.lnum, own.col, own.end_lnum, own.end_col, {})[1] }
end, errors())

vim.fn.search("rnks")
vim.lsp.buf.code_action({ apply = true })
wait_until("the fix", function() return #errors() == 0 end)
seen.fixed_line = vim.api.nvim_get_current_line()

vim.lsp.inlay_hint.enable()
wait_until("hints", function() return #vim.lsp.inlay_hint.get({ bufnr = 0 }) > 0 end)
seen.hints = vim.tbl_map(function(own) return own.inlay_hint.label end, vim.lsp.inlay_hint.get({ bufnr = 0 }))

vim.lsp.buf.hover()
wait_until("the hover", function() return vim.b.lsp_floating_preview end)
seen.hover = table.concat(vim.api.nvim_buf_get_lines(vim.api.nvim_win_get_buf(vim.b.lsp_floating_preview), 0, -1, true), "\n")

vim.fn.search("| \\zsshard")
local client = vim.lsp.get_clients()[1]
local reply = client:request_sync("textDocument/completion", vim.lsp.util.make_position_params(0, client.offset_encoding), 60000)
seen.completions = vim.tbl_map(function(item) return item.label end, reply.result)

io.stdout:write(vim.json.encode(seen))
