# One small dataset of each kind.
workload formats {
  param files = 1

  dataset raw_plain { format = raw; files = files; samples_per_file = 4; sample_size = 200 B }
  dataset npy_plain { format = npy; files = files; samples_per_file = 4; sample_size = 200 B }
  dataset npz_plain { format = npz; files = files; samples_per_file = 4; sample_size = 200 B }
  dataset hdf5_plain { format = hdf5; files = files; samples_per_file = 4; sample_size = 200 B }
  dataset hdf5_gzip {
    format = hdf5
    files = files
    samples_per_file = 4
    sample_size = 200 B
    samples_per_chunk = 2
    compression = gzip
  }
  dataset zarr_plain {
    format = zarr
    files = files
    samples_per_file = 4
    sample_size = 200 B
    samples_per_chunk = 2
  }
  dataset zarr_shards {
    format = zarr
    files = files
    samples_per_file = 4
    sample_size = 200 B
    samples_per_chunk = 1
    samples_per_shard = 2
    compression = zstd
  }
  dataset parquet_plain {
    format = parquet
    files = files
    samples_per_file = 4
    sample_size = 200 B
    samples_per_chunk = 2
  }
  dataset csv_plain { format = csv; files = files; samples_per_file = 4; sample_size = 200 B }
  dataset tfrecord_plain { format = tfrecord; files = files; samples_per_file = 4; sample_size = 200 B }
  dataset tfrecord_gzip {
    format = tfrecord
    files = files
    samples_per_file = 4
    sample_size = 200 B
    compression = gzip
  }
  dataset webdataset_plain { format = webdataset; files = files; samples_per_file = 4; sample_size = 200 B }
  dataset lmdb_plain { format = lmdb; files = files; samples_per_file = 4; sample_size = 200 B }
  dataset indexed_binary_plain { format = indexed_binary; files = files; samples_per_file = 4; sample_size = 200 B }
  dataset safetensors_plain { format = safetensors; files = files; samples_per_file = 4; sample_size = 200 B }
  dataset jpeg_plain { format = jpeg; files = files; sample_size = 600 B }
  dataset png_plain { format = png; files = files; sample_size = 600 B }
  dataset parquet_columns {
    format = parquet
    files = files
    samples_per_file = 8
    compression = snappy
    column dense { type = float32; count = 2; coverage = 50% }
    column sparse { type = int64; length = uniform(1, 3) }
  }

  phase read_raw_plain { read = raw_plain; decode = verify }
  phase read_npy_plain { read = npy_plain; decode = verify }
  phase read_npz_plain { read = npz_plain; decode = verify }
  phase read_hdf5_plain { read = hdf5_plain; decode = verify }
  phase read_hdf5_gzip { read = hdf5_gzip; decode = verify }
  phase read_zarr_plain { read = zarr_plain; decode = verify }
  phase read_zarr_shards { read = zarr_shards; decode = verify }
  phase read_parquet_plain { read = parquet_plain; decode = verify }
  phase read_csv_plain { read = csv_plain; decode = verify }
  phase read_tfrecord_plain { read = tfrecord_plain; decode = verify }
  phase read_tfrecord_gzip { read = tfrecord_gzip; decode = verify }
  phase read_webdataset_plain { read = webdataset_plain; decode = verify }
  phase read_lmdb_plain { read = lmdb_plain; decode = verify }
  phase read_indexed_binary_plain { read = indexed_binary_plain; decode = verify }
  phase read_safetensors_plain { read = safetensors_plain; decode = verify }
  phase read_jpeg_plain { read = jpeg_plain; decode = verify }
  phase read_png_plain { read = png_plain; decode = verify }
  phase read_parquet_columns { read = parquet_columns; decode = verify }
}
