param images = 20_000

# The same images as small files and as packed shards, and what their metadata costs.
# The gap between `loose` and `packed` is what packing would gain on this storage.
workload small_files {
  ranks = 4

  let size = lognormal(20 kB, stdev: 8 kB)
  dataset pictures { format = jpeg; files = images; folders = 100; sample_size = size }
  dataset shards { format = webdataset; files = 20; samples_per_file = ceil(images / files); sample_size = size }
  # As in mdtest: files that are made only to be looked up and removed.
  dataset scratch { format = raw; files = images; folders = ranks; file_size = 1 B }

  phase loose { read = pictures | shuffle | shard; workers = 4 }
  phase packed { read = shards | shuffle | shard; workers = 4 }

  phase create { write = scratch | shard; fsync = false }
  phase look_up { stat = scratch | shard }
  phase remove { delete = scratch | shard }
}
