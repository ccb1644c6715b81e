workload services {
  ranks = 2
  dataset data { format = raw; files = 8; file_size = 4 kB }
  dataset local { format = raw; files = 8; file_size = 4 kB; storage.scope = host }
  service prep { workers = 2; stragglers = 3; startup = 1 s }
  service scaled { min_workers = 1; slowdown = 2 }

  phase unbatched { read = data; served_by = prep }
  phase ordered { read = data | shard; served_by = scaled; batch = 1; workers = 4; order = strict; shift = 1 }
  phase apart { read = local; served_by = prep; batch = 1 }
  phase wrong { read = data; served_by = data; batch = 1 }
}
