read = data | | shard
