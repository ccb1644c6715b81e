# An example, which a `dataset data` in your workload replaces.
dataset data { format = tfrecord; files = 16; samples_per_file = 2048; sample_size = 16 KiB }

# tf.data: `list_files`, `interleave(TFRecordDataset)`, `shuffle`, `batch` and `prefetch`.
workload tf_data {
  phase index { list = data }

  phase train {
    # `.shuffle(1000)` has one buffer for all files.
    read = data | shuffle | shard | shuffle(buffer: 1000)
    batch = 32         # `.batch(32)`
    workers = 4        # `cycle_length` and `num_parallel_calls` of `interleave`
    prefetch = 2       # `.prefetch(2)`
    request = 256 KiB  # `buffer_size` of `TFRecordDataset`
    compute = 50 ms
    min_au = 90%
  }
}
