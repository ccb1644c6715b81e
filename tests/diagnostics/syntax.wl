import std/accelerators

workload w {
  ranks: 4
  // a comment from another language
  dataset data {
    format = npz, files = 3
    files = 65,536
    path = 'single quotes'
    names = "no end
    sample_size = normal(1 MB, stdev: 1 kB
  }
  phase { read = data }
  phase train {
    read = data | | shard
    batch =
    workers = 1 < 2 < 3
    min-au = 90%
  }
}
}
