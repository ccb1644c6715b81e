import "std/warehouse/common/job"

# A recommendation job after RM1 of Meta's ingestion study, which reads a tenth of a table's features.
# Its ingest rate is the study's. Its days, columns and seed are assumptions within the study's ranges.
workload rm1 extends job {
  seed = 1
  node_ingest = 16.5 GB/s
  days = 27
  dense_used = 124
  short_used = 20
  long_used = 76
}
