import "std/warehouse/common/job"

# A recommendation job after RM3 of Meta's ingestion study, which reads a tenth of a table's features.
# Its ingest rate is the study's. Its days, columns and seed are assumptions within the study's ranges.
workload rm3 extends job {
  seed = 3
  node_ingest = 12 GB/s
  days = 27
  dense_used = 122
  short_used = 22
  long_used = 64
}
