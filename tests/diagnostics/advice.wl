import "std/accelerators"
let spare = 1

workload w {
  ranks = 3
  cluster = lab
  cluster lab { hosts = 1; memory = 64 GiB; network = 1 GB/s }
  dataset tiny { format = npy; files = 100_000; sample_size = 1 kB }
  dataset idle { format = raw; file_size = 1 MB }
  model m { size = 1 GB }

  phase unsharded { read = tiny; depth = 8; io = direct }
  phase circle { read = tiny | shard; shift = 3; io = direct }
  phase hungry {
    read = tiny | shard
    batch = 20_000
    compute = 10 ms
    phase late { save = m; every = 2 epochs }
  }
}
