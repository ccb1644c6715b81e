# mdtest's `-z`, `-b` and `-n`. The defaults give each rank a tree of 85 directories, with 20 entries in each.
param levels = 3
param branches = 4
param entries_per_rank = 1700

# The phases of `mdtest -u -z 3 -b 4 -n 1700`, on directories and on empty files. Another host uses what a rank created.
# It gives no IO500 result, and mdtest has no phase like `list_tree` or `rename_files`.
workload mdtest_tree {
  ranks = 4

  dataset dirs {
    directories = ranks * entries_per_rank
    folders = ranks
    tree_depth = levels
    tree_branches = branches
  }
  dataset entries {
    format = raw
    files = ranks * entries_per_rank
    file_size = 0 B
    folders = ranks
    tree_depth = levels
    tree_branches = branches
  }

  phase create_dirs_tree { mkdir = dirs | tree | shard }
  phase create_dirs { mkdir = dirs | shard }
  phase look_up_dirs { stat = dirs | shard; shift = 1 host }
  phase rename_dirs { rename = dirs | shard; shift = 1 host }
  phase remove_dirs { delete = dirs | shard; shift = 1 host }
  phase remove_dirs_tree { delete = dirs | tree | shard }

  phase create_tree { mkdir = entries | tree | shard }
  phase create { write = entries | shard; fsync = false }
  phase look_up { stat = entries | shard; shift = 1 host }
  phase read { read = entries | shard; shift = 1 host }
  phase list_tree { list = entries | shard }
  phase rename_files { rename = entries | shard; shift = 1 host }
  phase remove { delete = entries | shard; shift = 1 host }
  phase remove_tree { delete = entries | tree | shard }
}
