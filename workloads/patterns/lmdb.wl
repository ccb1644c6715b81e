param batch = 64

# Strided batches from LMDB, through a mapping as Caffe reads them and through explicit reads.
# A rank waits for one page fault at a time, but can have all of a batch's reads in flight.
workload lmdb_batches {
  ranks = 4

  # Values of 3 KB, as CIFAR-10's are.
  dataset data { format = lmdb; samples_per_file = 102_400; sample_size = 3073 B }

  phase mapped { read = data | samples | shard(block: batch); io = mmap; batch = batch; compute = 2 ms }
  # The same values, with each batch's ranges in flight together.
  phase explicit {
    read = data | samples | shard(block: batch) | group(batch)
    depth = 16
    batch = batch
    compute = 2 ms
  }
}
