a. b = 1
