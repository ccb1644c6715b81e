import "std/accelerators"

# Draft: text-to-image training on Parquet rows of 2 MB, for `b200` or `mi355`. It was dropped from
# MLPerf Storage v3.0, so no published run confirms its values.
workload flux {
  accelerator = b200

  dataset data {
    path = "models/flux"
    format = parquet
    files = 4296
    samples_per_file = 288
    samples_per_chunk = samples_per_file

    column t5_encodings { type = float32; length = 524_328 }
    column clip_encodings { type = float32; length = 409 }
    column mean { type = float32; length = 8232 }
    column logvar { type = float32; length = 8232 }
    column timestamp { type = float32; length = 7 }
  }

  phase train {
    read = data | shuffle | shard
    batch = match accelerator { b200 => 48, mi355 => 72 }
    workers = 8
    # Two batches, and the row group that each worker has under way.
    prefetch = 2 + ceil(workers * data.samples_per_chunk / batch)
    compute = match accelerator { b200 => 1.35 s, mi355 => 2.025 s }
    min_au = 90%
  }
}
