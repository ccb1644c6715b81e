ranks = 2

workload w {
  ranks = 1
  ranks = 2
  column stray { type = int8 }
  dataset data { format = raw; file_size = 1 MB }
  phase scan { read = data }
  phase scan { read = data }
}
