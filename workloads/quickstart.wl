import "std/accelerators"

# Two accelerators train on 256 MB of NumPy files: small enough for a laptop.
workload quickstart {
  accelerator = h100
  ranks = 2

  dataset data {
    format = npz
    files = 512
    sample_size = normal(500 kB, stdev: 50 kB)
  }

  phase train {
    read = data | shuffle | shard
    batch = 8
    workers = 4
    compute = 80 ms
    epochs = 2
    min_au = 90%
  }
}
