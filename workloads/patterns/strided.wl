param record = 4 KiB
param gap = 16

# Ranks take turns at small records of one file, and leave gaps between them.
# With a small `gap`, read-ahead may fetch the gaps too: see the bytes fetched from the device.
workload strided {
  ranks = 4

  dataset data { format = raw; file_size = 1 GiB }

  # One record of every `gap`, dealt out to the ranks in turn.
  phase scan { read = data | blocks(record) | stride(gap) | shard }
}
