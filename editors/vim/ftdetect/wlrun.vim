" Wolfram uses .wl too. g:filetype_wl settles it; otherwise the first line of code does.

function! s:Filetype() abort
  if exists('g:filetype_wl')
    return g:filetype_wl
  endif
  if getline(1) =~# '^#!.*wolfram'
    return 'mma'
  endif
  let name = '\%([^[:space:][:punct:]]\|_\)\+'
  let head = name . '\s\+' . name . '\%(\s\+\%(for\|extends\)\>\|\s*\%([{#]\|$\)\)'
  for line in getline(1, 500)
    if line !~# '^\s*\%(#\|$\)'
      return line =~# '^\s*\%(import\s*"\|\%(let\|param\)\s\|' . head . '\)' ? 'wlrun' : 'mma'
    endif
  endfor
  return 'wlrun'
endfunction

" Not :setfiletype, which would yield to the editor's own rule for Wolfram.
autocmd BufNewFile,BufRead *.wl let &l:filetype = s:Filetype()
