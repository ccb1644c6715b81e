workload model {
  ranks = 2
  model weights { size = 6000 B; zero = 3; keep = 2 }
  phase save { save = weights; epochs = 3 }
  phase restart { load = weights; shift = 1; decode = verify }
}
