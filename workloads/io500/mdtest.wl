# The files that each rank creates at most, and for how long. IO500 creates for 300 s.
param files_per_rank = 10_000
param deadline = 300 s

# The pattern of IO500's mdtest-easy: each rank creates files in a folder of its own, and another host looks them up
# and removes them. They have one byte, where mdtest's have none. It gives no IO500 result.
workload mdtest_easy {
  ranks = 4

  dataset entries { format = raw; files = ranks * files_per_rank; folders = ranks; file_size = 1 B }

  phase create { write = entries | shard; fsync = false; duration = deadline }
  phase look_up { stat = entries | shard; shift = 1 host }
  phase remove { delete = entries | shard; shift = 1 host }
}

# The pattern of IO500's mdtest-hard: all ranks create files of 3,901 B in one folder, and another host looks them up,
# reads them and removes them. It gives no IO500 result.
workload mdtest_hard {
  ranks = 4

  dataset entries { format = raw; files = ranks * files_per_rank; file_size = 3901 B }

  phase create { write = entries | shard; fsync = false; duration = deadline }
  phase look_up { stat = entries | shard; shift = 1 host }
  phase read { read = entries | shard; shift = 1 host }
  phase remove { delete = entries | shard; shift = 1 host }
}
