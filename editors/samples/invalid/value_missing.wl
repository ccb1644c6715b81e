batch =
workers = 1
