# An example, which a `dataset data` in your workload replaces. Each of its samples is one document.
dataset data { format = indexed_binary; files = 1; samples_per_file = 100_000; sample_size = uniform(1 kB, 7 kB) }

# Megatron's `GPTDataset`. Several files are blended in proportion to their sizes; for weights, see `megatron_blend`.
workload megatron {
  let window = (2048 + 1) * 2 B  # `--seq-length` + 1 tokens of uint16

  phase train {
    # The shuffled documents are laid end to end and cut into windows, and the windows are shuffled again.
    read = data | samples | shuffle | pack(window) | shuffle | shard | group(batch)
    order = strict
    batch = 8    # `--micro-batch-size`
    workers = 2  # `--num-workers`, which may be 0
    prefetch = 2 * workers
    # The files are mapped before the workers start. With `--no-mmap-bin-files`, use `io = buffered`.
    io = mmap
    open = at_start
    steps = 50
    compute = 50 ms
    min_au = 90%
  }
}
