import "std/mlperf/common/checkpointing" as common
import "rules"

# Llama 3 70B checkpoints of 978 GB on 64 ranks.
workload llama3_70b extends common.llama3_70b { rules = mlperf_v2 }
