param output_steps = 4
param rows_per_rank = 64
param readers = 2

# A simulation's ranks write steps in ADIOS2's BP5, through two aggregators. Fewer ranks then read the steps back.
workload adios2_steps {
  ranks = 8

  dataset output {
    format = adios2
    steps = output_steps
    writers = ranks
    aggregators = 2
    samples_per_file = steps * writers * rows_per_rank
    shape = [128, 128]
    type = float64
  }

  # A chunk is one writer's block of one step. Each rank writes its block into its aggregator's data file, as in the
  # library's `EveryoneWrites`, and rank 0 appends the step's metadata. Unlike the library, wlrun syncs at the end.
  phase simulate { write = output | chunks | shard; request = whole }

  # Each reader reads all metadata, and then an equal share of the steps, with one request for each block.
  phase analyse {
    read = output | chunks | group(ceil(output_steps * ranks / readers)) | shard
    request = whole
  }
}
