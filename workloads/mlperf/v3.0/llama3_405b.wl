import "std/accelerators"
import "std/mlperf/common/checkpointing" as common
import "rules"

# Llama 3 405B checkpoints of 5.7 TB on 512 ranks.
workload llama3_405b extends common.llama3_405b { rules = mlperf_v3; accelerator = b200 }
