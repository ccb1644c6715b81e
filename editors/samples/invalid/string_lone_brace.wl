path = "a}"
