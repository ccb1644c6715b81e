import "std/warehouse/common/served"

# RM1 with a preprocessing service. The study gives it 24.16 worker machines for each trainer of 8 GPUs.
# That ratio and the ingest rate are the study's. The days, columns and seed are the assumptions of `rm1`.
workload rm1_served extends served {
  seed = 1
  node_ingest = 16.5 GB/s
  workers_per_trainer = 24.16
  days = 27
  dense_used = 124
  short_used = 20
  long_used = 76
}
