import "std/mlperf/common/training" as common
import "rules"

# 3D image segmentation on large npz files, for `a100` or `h100`.
workload unet3d extends common.unet3d { rules = mlperf_v1 }
