# One reader scans one large file front to back.
# It is the baseline for the other patterns: what a single stream gets from the storage.
workload serial {
  dataset data { format = raw; file_size = 1 GiB }

  # Try `--set scan.io=direct --set scan.depth=8` to take read-ahead out of the kernel's hands.
  phase scan { read = data; request = 1 MiB }
}
