workload w {
  dataset one { format = raw; file_size = 1 MB }
  dataset many { format = raw; files = 2; file_size = 1 MB }
  phase spread { read = many; io = mpiio(aggregators: 2) }
  phase stepped { read = one; io = mpiio(buffer: 1 MiB); batch = 1 }
  phase apart { read = one; io = mpiio(collective: false, aggregators: 2) }
}
