# An example, which a `dataset data` in your workload replaces. A sample is `block_size` + 1 tokens of uint16.
dataset data { format = raw; files = 1; samples_per_file = 500_000; sample_size = (1024 + 1) * 2 B }

# nanoGPT's `get_batch`: random windows of a file of tokens, which the training loop maps anew for each batch.
workload nanogpt {
  phase train {
    # The windows are drawn with replacement, so any file allows any number of `steps`.
    read = data | samples | draw(ranks * steps * batch) | shard | group(batch)
    batch = 12  # `batch_size`
    # There is no `DataLoader`, so the accelerator waits for every read.
    workers = 0
    io = mmap
    open = per_unit
    steps = 50
    compute = 50 ms
    min_au = 90%
  }
}
