import "std/warehouse/common/job"

# The warehouse job as the study runs it: one trainer of 8 GPUs, which workers on other machines feed.
workload served extends job {
  # What a model sets, from the study's table: the worker machines that one trainer needs.
  param workers_per_trainer = 25

  ranks = 8
  cluster.hosts = ceil(ranks / 8)

  # The study's final layout. Its stripe size and its gap are assumptions, and so is the size of the table.
  table.column_order = popular
  table.samples_per_chunk = 2048
  table.files = table.partitions * 2000 * scale * cluster.hosts
  table.path = "warehouse/served"
  train.read = features | coalesce(gap: 256 KiB)

  service prep {
    workers = ceil(workers_per_trainer * ranks / 8)
    # The cores and the link are recalled from the study, and unchecked. The threads and the buffer are assumed.
    cores = 18
    network = 12.5 GB/s / 8
    threads = 2 * cores
    buffer = 4
    # Assumed, as in `compute`.
    sent_size = 4 kB
    # The time that makes a worker send the study's rate: its share of what a trainer ingests.
    sample_time = cores * sent_size * workers_per_trainer / node_ingest
  }

  train.served_by = prep
  train.workers = none
  train.batch = 2048
  train.prefetch = 4
  # Assumed: the study's ratio keeps a trainer fully busy, once the workers are under way.
  train.min_au = 99%
  train.warmup = 2 s
}
