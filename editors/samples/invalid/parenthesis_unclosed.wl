x = normal(1 MB, stdev: 1 kB
