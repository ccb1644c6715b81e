# An example, which a `dataset data` in your workload replaces.
dataset data { format = hdf5; files = 8; samples_per_file = 256; sample_size = 128 KiB }

# A PyTorch dataset that takes single rows from HDF5 files with h5py.
workload hdf5 {
  phase train {
    read = data | samples | shuffle | shard | group(batch)
    order = strict
    batch = 16              # `batch_size`
    workers = 4             # `num_workers`, which may be 0
    prefetch = 2 * workers  # `prefetch_factor` times `num_workers`
    # Each worker keeps the files that it has opened. If `__getitem__` opens the file, use `per_sample`.
    open = keep
    persistent_workers = false
    request = whole
    compute = 50 ms
    min_au = 90%
  }
}
