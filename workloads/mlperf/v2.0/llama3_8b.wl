import "std/mlperf/common/checkpointing" as common
import "rules"

# Llama 3 8B checkpoints of 112 GB on 8 ranks.
workload llama3_8b extends common.llama3_8b { rules = mlperf_v2 }
