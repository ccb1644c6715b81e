import "std/accelerators"
import "std/mlperf/common/training" as common
import "rules"

# Object detection on JPEG files, for `b200` or `mi355`.
workload retinanet extends common.training {
  rules = mlperf_v3
  accelerator = b200

  dataset data {
    path = "mlperf/retinanet"
    format = jpeg
    files = 1_170_301
    sample_size = 322_957 B
  }

  phase train {
    order = strict
    batch = match accelerator { b200 => 24, mi355 => 36 }
    workers = 8
    compute = match accelerator { b200 => 47.55 ms, mi355 => 71.325 ms }
    epochs = 8
    min_au = 85%
  }
}
