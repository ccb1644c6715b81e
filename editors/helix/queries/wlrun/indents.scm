[(body) (arms) (list) (arguments) (group)] @indent
["}" "]" ")"] @outdent
