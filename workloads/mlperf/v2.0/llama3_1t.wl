import "std/mlperf/common/checkpointing" as common
import "rules"

# Checkpoints of 16.6 TB, of a Llama with a trillion parameters, on 1,024 ranks.
workload llama3_1t extends common.llama3_1t { rules = mlperf_v2 }
