# Slabs of HDF5 arrays by row and by column, from contiguous and from tiled files.
# All four phases want the same number of bytes; see how many requests each takes.
workload hyperslabs {
  ranks = 2

  dataset contiguous { format = hdf5; files = 4; samples_per_file = 8; shape = [1024, 1024]; type = float32 }
  dataset tiled extends contiguous { samples_per_chunk = 1; chunk_shape = [64, 64] }

  # Axes count within one sample: 0 picks rows, which lie together in the file.
  phase rows { read = contiguous | samples | shard | slice(axis: 0, start: 0, count: 64) }
  # Columns are a short run in every row.
  phase columns { read = contiguous | samples | shard | slice(axis: 1, start: 0, count: 64) }
  # Tiles cost the same in either direction.
  phase tiled_rows { read = tiled | samples | shard | slice(axis: 0, start: 0, count: 64) }
  phase tiled_columns { read = tiled | samples | shard | slice(axis: 1, start: 0, count: 64) }
}
