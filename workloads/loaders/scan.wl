# An example, which a `dataset data` in your workload replaces.
dataset data { format = parquet; files = 64; samples_per_file = 1000; sample_size = 2 kB }

# A Dask or Spark scan of a table: each task reads one file, and then computes on it.
workload scan {
  ranks = 4  # Dask's threads, or Spark's executor cores

  phase index { list = data }

  phase train {
    # To read only some columns, add a stage such as `select(price, day)`.
    read = data | shard
    batch = 1000  # the rows of a file
    # A task does not read ahead, and does not wait for other tasks.
    workers = 0
    barrier = false
    request = 32 MiB  # PyArrow's limit for one read
    compute = 200 ms
    min_au = 90%
  }
}
