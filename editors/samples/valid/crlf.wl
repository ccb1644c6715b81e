# Lines end with CR LF.
workload w {
  read = data # a comment
    | shard
}
