# An example, which a `dataset data` in your workload replaces.
dataset data { format = arrow; files = 4; samples_per_file = 600; samples_per_chunk = 100; sample_size = 100 kB }

# Hugging Face `datasets` without streaming, under a PyTorch `DataLoader` with `shuffle=True`.
workload hf_arrow {
  phase train {
    read = data | samples | shuffle | shard | group(batch)
    order = strict
    batch = 32              # `batch_size`
    workers = 4             # `num_workers`, which may be 0
    prefetch = 2 * workers  # `prefetch_factor` times `num_workers`
    # `load_from_disk` and `load_dataset` map every file before the workers start, whatever `persistent_workers` is.
    # That also fetches the start of each record batch.
    io = mmap
    open = at_start
    compute = 50 ms
    min_au = 90%
  }
}
