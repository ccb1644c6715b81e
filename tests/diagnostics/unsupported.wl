storage bucket { url = "ftp://host/folder" }

workload w {
  dataset data { format = parquet; sample_size = 1 kB; storage = bucket }
  phase scan { read = data }
}
