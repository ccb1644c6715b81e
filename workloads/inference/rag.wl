# Multiplies the vectors. 1 is 100,000 of them and takes 1.2 GB; 10 is the default of MLPerf Storage's vector test.
param scale = 1

# Retrieval for generation: each query walks a graph index on storage, as DiskANN does, and fetches what it found.
# The dimension, the degree and the list of 200 are those of MLPerf Storage v3.0's vector test, whose rules define no
# I/O pattern. The pattern, the beam, the documents and the queries are assumptions. It gives no MLPerf result.
workload rag {
  let vectors = 100_000 * scale
  let queries = 2000
  let search_list = 200
  let beam = 4
  let top = 10
  # A vector of 1,536 floats, 64 neighbours and their count, in whole pages.
  let node = ceil((4 B * 1536 + 4 B * 64 + 4 B) / 4 KiB) * 4 KiB
  let passage = 4 KiB

  dataset graph { format = raw; file_size = vectors * node }
  dataset passages { format = raw; file_size = vectors * passage; seed = 1 }

  phase query {
    each = [search, fetch]
    workers = 8
    io = direct

    # A node names the next ones, so beyond the first few each read waits for an earlier one to end.
    phase search {
      read = graph | blocks(node) | draw(queries * search_list) | group(search_list) | shard
      depth = beam
    }
    phase fetch { read = passages | blocks(passage) | draw(queries * top) | group(top) | shard; depth = top }
  }
}
