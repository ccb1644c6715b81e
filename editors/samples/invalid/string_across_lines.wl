path = "a
b"
