path = "a
