# Single samples are read out of large files, in a new order each epoch.
# This is what a map-style PyTorch dataset does to arrays on disk.
workload shuffled {
  ranks = 4

  dataset data { format = npy; files = 8; samples_per_file = 1024; sample_size = 100 kB }

  # Every sample may be anywhere, so nearly each one costs an open and a seek.
  phase global { read = data | samples | shuffle | shard; workers = 4; epochs = 2 }
  # Shuffling the files, and then only within a window, keeps reads close together.
  phase windowed { read = data | shuffle | shard | samples | shuffle(window: 128); workers = 4; epochs = 2 }
}
