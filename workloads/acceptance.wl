import "std/accelerators"

# Multiplies each rank's data, which is about 4 GB at 1. Choose it so that the data is larger than the storage's caches.
param scale = 1

# An acceptance test in one run: training, small files, checkpoints, model loading and metadata.
# Set `ranks` to the number of accelerators that the storage must serve. It runs on a file system and on an object store.
workload acceptance {
  accelerator = h100

  # The sizes of MLPerf Storage's ResNet-50.
  dataset records {
    format = tfrecord
    files = ceil(16 * scale) * ranks
    samples_per_file = 1251
    sample_size = 114_660 B
  }
  dataset pictures { format = raw; files = ceil(2000 * scale) * ranks; folders = 10 * ranks; file_size = 110 kB }
  dataset names { format = raw; files = ceil(10_000 * scale) * ranks; folders = ranks; file_size = 0 }
  dataset weights { format = raw; files = ceil(4 * scale); file_size = 128 MiB }
  model state { size = 1 MB * ceil(500 * scale) * ranks; zero = 3 }

  phase ingest { write = records | shard; workers = 4 }
  phase resnet50 {
    read = records | shuffle | shard
    batch = 400
    workers = 8
    prefetch = 2
    compute = match accelerator { a100 => 435 ms, h100 => 224 ms }
    epochs = 2
    min_au = 90%
  }

  phase write_small_files { write = pictures | shard; workers = 8 }
  phase read_small_files { read = pictures | shuffle | shard; workers = 8 }

  phase save_checkpoint { save = state; epochs = 2 }
  phase load_checkpoint { load = state }

  # All ranks load one model together, each reading its part with 16 threads.
  phase write_model { write = weights | shard; workers = 4 }
  phase load_model {
    read = weights | blocks(8 MiB) | shard(contiguous)
    replicas = 1
    workers = 16
    request = 8 MiB
  }

  # Another host lists, looks up and removes the files, so that the creating host's cache does not answer.
  phase create_files { write = names | shard; workers = 4; fsync = false }
  phase stat_files { stat = names | shard; workers = 4; shift = 1 host }
  phase list_files { list = names | shard }
  phase delete_files { delete = names | shard; workers = 4; shift = 1 host }
}
