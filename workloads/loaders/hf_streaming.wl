# An example, which a `dataset data` in your workload replaces.
dataset data { format = jsonl; files = 16; samples_per_file = 2048; sample_size = 16 KiB }

# Hugging Face `datasets` with `streaming=True`, under a PyTorch `DataLoader`.
workload hf_streaming {
  phase index { list = data }

  phase train {
    # `.shuffle(buffer_size=1000, max_buffer_input_shards=1)` shuffles the files too. Its buffer takes in `buffer_size`
    # rows at a time, and then gives out all but half of `buffer_size`.
    read = data | shuffle | shard | shuffle(buffer: 1000, refill: 500, chunk: 1000)
    # Each worker makes batches from the files that it reads, and the workers take turns.
    order = round_robin
    batch = 32              # `batch_size`
    workers = 4             # `num_workers`, which may be 0
    prefetch = 2 * workers  # `prefetch_factor` times `num_workers`
    # `chunksize` for JSON Lines. For Parquet, PyArrow reads up to 32 MiB at once.
    request = 10 MiB
    compute = 50 ms
    min_au = 90%
  }
}
