param size_per_rank = 256 MiB

# All ranks write and read one file, each in a region of its own.
# The bytes are those of `file_per_process`, so any difference is the cost of sharing a file.
workload shared_regions {
  ranks = 4

  dataset shared { format = raw; file_size = ranks * size_per_rank }

  phase fill { write = shared | blocks(2 MiB) | shard(contiguous); request = 2 MiB }
  phase scan { read = shared | blocks(2 MiB) | shard(contiguous); request = 2 MiB; shift = 1 }
}
