import "std/warehouse/common/served"

# RM2 with a preprocessing service. The study gives it 9.44 worker machines for each trainer of 8 GPUs.
# That ratio and the ingest rate are the study's. The days, columns and seed are the assumptions of `rm2`.
workload rm2_served extends served {
  seed = 2
  node_ingest = 4.69 GB/s
  workers_per_trainer = 9.44
  days = 26
  dense_used = 116
  short_used = 18
  long_used = 72
}
