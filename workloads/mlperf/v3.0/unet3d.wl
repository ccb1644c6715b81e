import "std/accelerators"
import "std/mlperf/common/training" as common
import "rules"

# 3D image segmentation on large npz files, for `b200`. The edition also admits `mi355`, whose step time is not published.
workload unet3d extends common.unet3d {
  rules = mlperf_v3
  accelerator = b200
  data.files = 7200
  train.save = none
  checkpoint = none
}
