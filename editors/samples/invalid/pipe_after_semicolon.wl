read = data;
  | shard
