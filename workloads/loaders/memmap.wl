# An example, which a `dataset data` in your workload replaces.
dataset data { format = npy; files = 4; samples_per_file = 512; sample_size = 128 KiB }

# A PyTorch dataset that takes single rows from mapped files, as with `np.load(mmap_mode="r")` or LMDB.
workload memmap {
  phase train {
    read = data | samples | shuffle | shard | group(batch)
    order = strict
    batch = 16              # `batch_size`
    workers = 4             # `num_workers`, which may be 0
    prefetch = 2 * workers  # `prefetch_factor` times `num_workers`
    # The dataset's constructor maps the files. If each worker maps them by itself, use `open = keep`.
    io = mmap
    open = at_start
    compute = 50 ms
    min_au = 90%
  }
}
