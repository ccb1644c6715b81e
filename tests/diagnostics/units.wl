workload w {
  dataset data { format = raw; file_size = 4096 }
  phase train {
    read = data | blocks(4k)
    batch = 10 / 4
    compute = 1 MB + 1 s
    min_au = 0.9
    steps = 0
    request = 2 s
    depth = 1 / 0
    epochs = 1e30 * 1e30
  }
}
