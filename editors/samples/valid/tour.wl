# Most of the language, as it is usually written.
import "std/accelerators"
import "std/mlperf/common/rules" as common

param scale = 1
let hot_columns = hot(20%, gets: 99.9%)

workload tour {
  accelerator = h100
  ranks = 8 * scale # one rank is one accelerator

  dataset data {
    format = parquet
    path = "tour/x{scale}"
    column dense { type = float32; count = 1_600; popularity = hot_columns }
  }

  phase train {
    read = data | shuffle(window: 1024)
      | select(some(dense, 10%))
    transform = [dense | bucketize(100) | one_hot(8)]
    compute = match accelerator { h100 => 323 ms, _ => normal(0.6 s, stdev: 5 ms) }
    rate = 16.5 GB/s
    barrier = true
  }
}

workload mine extends tour { data.files = 56_000; train.rate = none }

rules lab extends common.training {
  division open { may_change = [dataset.format] }
  rule keeps_busy for phase {
    when = phase.name not in ["warm_up"] and not false
    require = result.au >= 90%
  }
}
