workload w {
  dataset table { format = parquet; sample_size = 1 kB }
  dataset cubes { format = hdf5; shape = [8, 8]; type = uint8 }
  phase a { read = table | blocks(4 KiB) }
  phase b { read = table | slice(axis: 0, count: 1) }
  phase c { read = cubes | slice(axis: 2, count: 1) }
}
