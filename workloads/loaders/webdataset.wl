# An example, which a `dataset data` in your workload replaces.
dataset data { format = webdataset; files = 16; samples_per_file = 2048; sample_size = 16 KiB }

# WebDataset under a PyTorch `DataLoader`: each worker streams whole tar files.
workload webdataset {
  phase train {
    # `split_by_node`, `shardshuffle`, and then `.shuffle(1000, initial=100)` in each worker.
    read = data | shard | shuffle | shuffle(buffer: 1000, initial: 100)
    # Each worker makes batches from the files that it reads, and the workers take turns.
    order = round_robin
    batch = 32              # `batch_size`
    workers = 4             # `num_workers`, which may be 0
    prefetch = 2 * workers  # `prefetch_factor` times `num_workers`
    # Python's `tarfile` reads small blocks, and relies on the kernel's read-ahead.
    request = 8 KiB
    compute = 50 ms
    min_au = 90%
  }
}
