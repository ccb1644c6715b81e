workload w {
  dataset data { format = raw; file_size = 1 MB }
  phase train {
    read = data
}
