workload a extends b {}
workload b extends a {}

workload w {
  ranks = data.files
  dataset data { format = raw; file_size = 1 MB; files = scan.workers }
  phase scan { read = data; workers = ranks }
}
