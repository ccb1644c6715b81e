import "std/accelerators"

# Draft: a recommendation model that reads 40 of 200 Parquet columns, for `b200` or `mi355`. It was dropped
# from MLPerf Storage v3.0, so no published run confirms its values.
workload dlrm {
  accelerator = b200

  dataset data {
    path = "models/dlrm"
    format = parquet
    files = 1024
    samples_per_file = 4_718_592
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
    batch = 16_384
    workers = 4
    # Two batches, and the row group that each worker has under way.
    prefetch = 2 + ceil(workers * data.samples_per_chunk / batch)
    compute = match accelerator { b200 => 375 us, mi355 => 562.5 us }
    min_au = 70%
  }
}
