# The records that each rank writes at most, and for how long. IO500 has 10,000,000 and 300 s.
param segments = 10_000
param deadline = 300 s

# The pattern of IO500's ior-hard: all ranks interleave records of 47,008 B in one file, and read them back on another host.
# Writing stops at the deadline, without IOR's catching up. It gives no IO500 result.
workload ior_hard {
  ranks = 4
  let record = 47_008 B

  dataset shared { format = raw; file_size = ranks * segments * record }

  phase write { write = shared | blocks(record) | shard; duration = deadline }
  phase read { read = shared | blocks(record) | shard; shift = 1 host }
}
