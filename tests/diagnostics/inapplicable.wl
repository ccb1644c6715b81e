workload w {
  dataset data { format = npy; sample_size = 1 MB; compression = zstd }
  dataset unfinished { files = 2 }
  phase a { read = data | samples | chunks; compute = 1 ms; fsync = false }
  phase b { write = data | samples; decode = verify }
  phase c { read = data | shard | shard; epochs = unlimited; io = mmap; depth = 2 }
  phase d { workers = 2 }
}
