workload w {
  dataset table {
    format = parquet; files = 6; partitions = 3
    column label { type = float32 }
    column dense { type = float32; count = 8 }
  }
  dataset uneven { format = raw; files = 7; partitions = 3; file_size = 1 kB; column_order = popular }
  dataset squeezed { format = npy; sample_size = 1 kB; dedup_ratio = 2; compress_ratio = 0.5 }
  dataset arrays { format = npy; sample_size = 1 kB }

  phase too_few { read = table | select(some(dense, 10%)) }
  phase too_many { read = table | select(some(dense, 9)) }
  phase unread { read = table | select(label); transform = [dense | logit] }
  phase misspelt { read = table; transform = [dense | bucketise(4)] }
  phase undecoded { read = table; transform = [dense | logit]; decode = none }
  phase upside_down { read = table; transform = [dense | clamp(1, 0)] }
  phase no_table { read = arrays; transform = ["x" | logit] }
  phase late { read = table | shuffle | partitions(last: 1) }
  phase sieved_write { write = arrays | coalesce(gap: 1 kB) }
}
