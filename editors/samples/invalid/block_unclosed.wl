workload w {
  ranks = 1
