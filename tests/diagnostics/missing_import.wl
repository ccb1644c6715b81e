workload w {
  accelerator = h100
  dataset data { format = raw; file_size = 1 MB }
  phase scan { read = data }
}
