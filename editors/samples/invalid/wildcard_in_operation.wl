x = match a { _ + 1 => 2 }
