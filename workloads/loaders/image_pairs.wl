# Examples, which a `dataset images` and a `dataset masks` in your workload replace.
dataset images { format = jpeg; files = 1024; sample_size = 110 kB }
dataset masks { format = png; files = 1024; sample_size = 10 kB }

# A PyTorch dataset whose sample is two files, such as a picture and its mask.
workload image_pairs {
  phase index { list = images }

  phase train {
    each = [image, mask]
    order = strict
    batch = 16              # `batch_size`
    workers = 4             # `num_workers`, which may be 0
    prefetch = 2 * workers  # `prefetch_factor` times `num_workers`
    # Pillow reads a picture's header, and then the rest in blocks.
    first_request = 4 KiB
    request = 64 KiB
    compute = 50 ms
    min_au = 90%

    # A worker makes a whole batch, and reads each picture's mask right after the picture.
    phase image { read = images | shuffle | shard }
    phase mask { read = masks | shuffle | shard }
  }
}
