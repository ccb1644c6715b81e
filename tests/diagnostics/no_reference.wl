import "std/examples/dlrm"

workload stranger {
  rules = dlrm_rules
  dataset data { format = raw; file_size = 1 MB }
  phase scan { read = data }
}
