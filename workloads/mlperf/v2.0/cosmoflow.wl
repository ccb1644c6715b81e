import "std/mlperf/common/training" as common
import "rules"

# Cosmology on one TFRecord file for each sample, for `a100` or `h100`.
workload cosmoflow extends common.cosmoflow { rules = mlperf_v2 }
