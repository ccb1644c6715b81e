accelerator h100 {
  memory = 80 GiB
  link = 64 GB/s
  interconnect = 450 GB/s
}

workload training {
  ranks = 1
  accelerator = h100
  dataset data {
    format = npz
    files = 16
    samples_per_file = 2
    sample_size = normal(2 KiB, stdev: 100 B)
    path = "training/data"
  }
  phase train {
    read = data | samples | shuffle | shard | group(2)
    epochs = 2
    workers = 2
    batch = 2
    compute = 5 ms
    min_au = 10%
    order = strict
  }
}
