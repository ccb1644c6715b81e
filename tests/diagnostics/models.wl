workload w {
  ranks = 6
  dataset data { format = raw; file_size = 1 MB }
  model both { size = 1 GB; layers = 4 }
  model partial { layers = 4; hidden = 64 }
  model uneven { size = 1 GB; tensor_parallel = 4 }
  model shallow { layers = 2; hidden = 64; ffn = 64; heads = 4; kv_heads = 4; vocab = 10; pipeline_parallel = 3 }
  model fine { size = 1 GB }

  phase stepping { save = fine; batch = 4 }
  phase outer {
    read = data
    every = 2 epochs
    phase by_steps { save = fine; every = 10 steps }
    phase mixed { save = fine; every = 1 epoch; after = 5 steps }
    phase middle {
      read = data
      phase inner { read = data }
    }
  }
}
