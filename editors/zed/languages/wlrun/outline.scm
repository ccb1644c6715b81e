(block kind: (identifier) @context name: (identifier) @name) @item
(binding ["let" "param"] @context name: (identifier) @name) @item
