x = match a { 1 => "a" 2 => "b" }
