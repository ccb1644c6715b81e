x = [4
  KiB]
