# What each rank writes at most, and for how long. IO500 writes for 300 s, under a limit that is never reached.
param size_per_rank = 512 MiB
param deadline = 300 s

# The pattern of IO500's ior-easy: a file for each rank, in transfers of 2 MiB, read back on another host.
# Writing stops at the deadline, without IOR's catching up. It gives no IO500 result.
workload ior_easy {
  ranks = 4

  dataset parts { format = raw; files = ranks; file_size = size_per_rank }

  phase write { write = parts | shard; request = 2 MiB; duration = deadline }
  phase read { read = parts | shard; request = 2 MiB; shift = 1 host }
}
