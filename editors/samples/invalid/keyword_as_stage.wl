x = a | not
