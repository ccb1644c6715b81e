workload w {
  dataset a { format = tfrecord; sample_size = 1 kB; compression = zstd; samples_per_shard = 2 }
  dataset b { format = jpeg; sample_size = 1 kB; samples_per_file = 2 }
  dataset c { format = hdf5; shape = [8, 8]; type = uint8; chunk_shape = [16] }
  dataset uneven { format = adios2; sample_size = 1 kB; samples_per_file = 9; steps = 2; writers = 3 }
  dataset unshared { format = adios2; sample_size = 1 kB; samples_per_file = 3; writers = 3; aggregators = 2 }
  dataset stepless { format = npy; sample_size = 1 kB; steps = 2 }
  dataset d { format = zarr; sample_size = 1 kB; samples_per_file = 9; samples_per_chunk = 2; samples_per_shard = 5 }
  dataset e { format = csv; column tags { type = int8; length = 3 } }
  dataset f { format = raw; file_size = 1 kB }
  phase look { stat = f | samples; io = direct }
  phase drop { delete = f | draw(3); epochs = 2 }
}
