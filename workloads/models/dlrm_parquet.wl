import "std/accelerators"
import "std/mlperf/common/training" as common

# Draft: a recommendation model on 65,536 Parquet files of one row, for `h100`. It is an early proposal for
# MLPerf Storage v3.0 that was never admitted.
workload dlrm_parquet extends common.training {
  dataset data {
    path = "models/dlrm_parquet"
    format = parquet
    files = 65_536
    sample_size = 512 B
  }

  phase train {
    order = strict
    batch = 8192
    workers = 8
    compute = match accelerator { h100 => 5 ms }
    min_au = 70%
  }
}
