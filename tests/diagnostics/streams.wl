workload w {
  ranks = 8
  dataset data { format = raw; files = 50; file_size = 1000 B }
  phase none_left { read = data | take(1%) | shard }
  phase too_few { read = data | shard; batch = 7 }
  phase odd_size { write = data | shard; io = direct }
}
