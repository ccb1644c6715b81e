# An example, which a `dataset data` in your workload replaces.
dataset data { format = mds; files = 8; samples_per_file = 256; sample_size = 100 kB }

# MosaicML's `StreamingDataset` on shards that are in its `local` folder.
workload mds {
  phase train {
    # `shuffle=True` shuffles the shards, and then the samples within `shuffle_block_size`.
    read = data | shuffle | samples | shuffle(window: 262_144) | shard(contiguous) | group(batch)
    order = strict
    batch = 32              # `batch_size`
    workers = 4             # `num_workers`, which may be 0
    prefetch = 2 * workers  # `prefetch_factor` times `num_workers`
    # Each sample takes an open, a read of its offsets and a read of its bytes.
    open = per_sample
    request = whole
    compute = 50 ms
    min_au = 90%
  }
}
