x = 4 KiB B
