# An example, which a `dataset data` in your workload replaces.
dataset data { format = zarr; samples_per_file = 1024; samples_per_chunk = 1; sample_size = 256 KiB }

# A PyTorch dataset whose sample is one row, such as a time step, of each array in a Zarr group.
workload zarr {
  phase train {
    read = data | samples | shuffle | shard | group(batch)
    order = strict
    batch = 8               # `batch_size`
    workers = 4             # `num_workers`, which may be 0
    prefetch = 2 * workers  # `prefetch_factor` times `num_workers`
    # Zarr opens a chunk each time that it needs the chunk, and reads all of it.
    open = per_sample
    request = whole
    compute = 50 ms
    min_au = 90%
  }
}
