let empty = ""
let spaces = "  "
let hash = "# is no comment" # but this is
let escapes = "\" \\ \n \t {{ }}"
let values = "{a}{ b.c } and {count(series) + 1} #"
let braces = "{{{a}}}"
let nested = "{match a { "x" => "{b}", _ => "}}" }}"
let piped = "{data | shuffle}"
let unicode = "größe ✓"
