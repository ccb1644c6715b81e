workload reader {
  dataset data { format = raw; files = 4; file_size = 1 kB }
  phase scan { read = data }
}
workload writer extends reader { scan = none; phase fill { write = data } }
workload both { jobs = [reader, writer]; ranks = 8 }
