import "imported/one"
import "imported/two"

workload w {
  ranks = ranks_wanted
  dataset data { format = raw; file_size = 1 MB }
  phase scan { read = data }
}
