workload w {
  dataset table {
    format = parquet
    column label { type = float32 }
    column dense { type = float32; count = 3 }
  }
  dataset arrays { format = npy; sample_size = 1 kB }
  phase misspelt { read = table | select(lable) }
  phase unmatched { read = table | select("sparse_*") }
  phase no_columns { read = arrays | select("x") }
  phase written { write = table | select(label) }
}
