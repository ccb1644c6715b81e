# An example, which a `dataset data` in your workload replaces.
dataset data { format = jpeg; files = 2048; folders = 16; sample_size = 110 kB }

# torchvision's `ImageFolder` under a PyTorch `DataLoader`.
workload image_folder {
  # The dataset walks all folders before training starts.
  phase index { list = data }

  phase train {
    # `shuffle=True`, and a `DistributedSampler`. Each worker loads whole batches, which arrive in order.
    read = data | shuffle | shard | group(batch)
    order = strict
    batch = 32              # `batch_size`
    workers = 4             # `num_workers`, which may be 0
    prefetch = 2 * workers  # `prefetch_factor` times `num_workers`
    # Pillow reads a picture's header, and then the rest in blocks.
    first_request = 4 KiB
    request = 64 KiB
    compute = 50 ms
    min_au = 90%
  }
}
