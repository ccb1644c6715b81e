import "std/warehouse/common/job"

# A recommendation job after RM2 of Meta's ingestion study, which reads a tenth of a table's features.
# Its ingest rate is the study's. Its days, columns and seed are assumptions within the study's ranges.
workload rm2 extends job {
  seed = 2
  node_ingest = 4.69 GB/s
  days = 26
  dense_used = 116
  short_used = 18
  long_used = 72
}
