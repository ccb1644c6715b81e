# The table and the training job that the warehouse workloads share, after Meta's study of its recommendation
# pipeline (ISCA 2022). The study gives shares of features and bytes, a median read and each model's ingest rate.
# It gives no schema, so every count, length, coverage and skew here is an assumption, chosen to yield those figures.

# Multiplies the files of each day. 1 takes 680 MB; 1_700_000 is a petabyte.
param scale = 1

workload job {
  # What a model sets: how many columns of each kind it uses, over how many days, and what an 8-GPU node ingests.
  param dense_used = 160
  param short_used = 25
  param long_used = 50
  param days = 28
  param node_ingest = 12 GB/s

  # Most features are logged, and next to never used.
  let mostly_unused = hot(20%, gets: 99.9%)

  dataset table {
    path = "warehouse/{column_layout}-{column_order}-{samples_per_chunk}-x{scale}"
    format = parquet
    partitions = 28
    files = partitions * scale
    samples_per_file = 2048
    samples_per_chunk = 512

    column label { type = float32 }
    column dense { type = float32; count = 1600; coverage = 45%; popularity = mostly_unused }
    column short { type = int64; count = 249; coverage = 10%; length = uniform(1, 5); popularity = mostly_unused }
    column long { type = int64; count = 150; coverage = 60%; length = uniform(1, 19); popularity = zipf(0.3) }
  }

  let splits = table | partitions(last: days) | shuffle | shard
  let features = splits | select(label, some(dense, dense_used), some(short, short_used), some(long, long_used))

  phase train {
    read = features
    batch = 512
    workers = 4
    prefetch = 2 * workers * table.samples_per_chunk / batch
    # Storage nodes serve the study's jobs, so no trainer's page cache does.
    io = direct
    # Assumed: a sample becomes 4 kB of tensors.
    compute = batch * 4 kB / (node_ingest / 8)

    # The study's cycles go about 75% to new features, 20% to normalising sparse ones and 5% to dense ones.
    transform = [
      dense | bucketize(100),
      long | ngram(2) | hash(1e7),
      some(long, 50%) | hash(1000) | intersect(long | hash(1000)),
      long | first(10) | hash(1e7, salt: 1),
      short | hash(1e6, salt: 2),
      some(dense, 25%) | boxcox(0.5) | clamp(-2, 2),
      some(dense, 10%) | logit,
      some(dense, 2) | bucketize(7) | one_hot(8),
    ]
  }
}
