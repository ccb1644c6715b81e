import "std/warehouse/common/served"

# RM3 with a preprocessing service. The study gives it 55.22 worker machines for each trainer of 8 GPUs.
# That ratio and the ingest rate are the study's. The days, columns and seed are the assumptions of `rm3`.
workload rm3_served extends served {
  seed = 3
  node_ingest = 12 GB/s
  workers_per_trainer = 55.22
  days = 27
  dense_used = 122
  short_used = 22
  long_used = 64
}
