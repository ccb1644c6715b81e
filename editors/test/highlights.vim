" What Vim and Neovim make of the current buffer, for vim.test.mjs.

function! GroupAt(line, column) abort
  if has('nvim') && luaeval('vim.b.ts_highlight == true')
    let captures = v:lua.vim.treesitter.get_captures_at_pos(0, a:line - 1, a:column - 1)
    return get(filter(map(captures, 'v:val.capture'), 'v:val !~# "^_"'), -1, '')
  endif
  return synIDattr(synID(a:line, a:column, 1), 'name')
endfunction

" Each line, with the runs of one group marked as «group text».
function! Marked() abort
  if has('nvim')
    lua if vim.b.ts_highlight then vim.treesitter.get_parser():parse(true) end
  endif
  let lines = []
  for number in range(1, line('$'))
    let [marked, column, open] = ['', 1, '']
    for character in split(getline(number), '\zs')
      let group = substitute(GroupAt(number, column), '^wlrun', '', '')
      if group !=# open
        let marked .= (empty(open) ? '' : '»') . (empty(group) ? '' : '«' . group . ' ')
      endif
      let [marked, column, open] = [marked . character, column + len(character), group]
    endfor
    call add(lines, marked . (empty(open) ? '' : '»'))
  endfor
  return lines
endfunction
