# An example, which a `dataset data` in your workload replaces.
dataset data { format = npy; files = 512; sample_size = 512 KiB }

# A PyTorch dataset that calls `np.load` on one file for each sample.
workload npy {
  phase index { list = data }

  phase train {
    read = data | shuffle | shard | group(batch)
    order = strict
    batch = 8               # `batch_size`
    workers = 4             # `num_workers`, which may be 0
    prefetch = 2 * workers  # `prefetch_factor` times `num_workers`
    # NumPy reads the header, and then the whole array.
    first_request = 4 KiB
    request = whole
    compute = 50 ms
    min_au = 90%
  }
}
