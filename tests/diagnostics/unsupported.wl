storage bucket { url = "s3://bucket"; iops = 100 }

workload w {
  dataset data { format = parquet; sample_size = 1 kB; storage = bucket }
  phase scan { read = data }
}
