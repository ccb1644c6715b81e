import "std/mlperf/common/training" as common
import "rules"

# Image classification on TFRecord shards, for `a100` or `h100`.
workload resnet50 extends common.resnet50 { rules = mlperf_v2 }
