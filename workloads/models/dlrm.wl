import "std/accelerators"

# Draft: a recommendation model that reads 40 of 200 Parquet columns, for `b200` or `mi355`. It was dropped
# from MLPerf Storage v3.0, so no published run confirms its values.
workload dlrm {
  accelerator = b200

  dataset data {
    path = "models/dlrm"
    format = parquet
    files = 1024
    samples_per_file = 1_536_000
    samples_per_chunk = 6144

    column int8 { type = int8; count = 45 }
    column float16 { type = float16; count = 50 }
    column float32 { type = float32; count = 56 }
    column float64 { type = float64; count = 49 }
  }

  phase train {
    # 4, 4, 27 and 5 columns, 160 of a row's 761 bytes. None has a neighbour that is read too.
    read = data
      | shuffle
      | shard
      | select("int8_[0-3]5", "float16_[0-3]5", "float32_[0-4][02468]", "float32_5[02]", "float64_[0-4]5")
    batch = match accelerator { b200 => 12_288, mi355 => 18_432 }
    # The config for `b200` reads in the training process itself, and so prefetches nothing.
    workers = match accelerator { b200 => 1, mi355 => 4 }
    # The config for `mi355` prefetches two batches, and the row group that each worker has under way.
    prefetch = match accelerator { b200 => 0, mi355 => 2 + ceil(workers * data.samples_per_chunk / batch) }
    epochs = match accelerator { b200 => 2, mi355 => 1 }
    compute = match accelerator { b200 => 375 us, mi355 => 562.5 us }
    min_au = 70%
  }
}
