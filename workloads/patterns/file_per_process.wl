param size_per_rank = 256 MiB

# Each rank writes a file of its own, and reads its neighbour's.
# No two ranks share a file, so this is the easiest pattern for a parallel file system.
workload file_per_process {
  ranks = 4

  dataset parts { format = raw; files = ranks; file_size = size_per_rank }

  phase fill { write = parts | shard; request = 2 MiB }
  # `shift` keeps a rank from reading what it wrote itself.
  phase scan { read = parts | shard; request = 2 MiB; shift = 1 }
}
