import "std/warehouse/rm1"

# The ladder's foot: each kind of feature in one map column, which is read whole.
workload mapped extends rm1 { table.column_layout = map }

# Each feature in a column of its own, so that a job reads only those that it uses.
workload flattened extends mapped { table.column_layout = flat }

# Flattened, with nearby columns read as one. The gap is an assumption.
workload coalesced extends flattened { train.read = features | coalesce(gap: 256 KiB) }

# Coalesced, with the popular features side by side.
workload reordered extends coalesced { table.column_order = popular }

# The ladder's top: reordered, in stripes four times as large. Their size is an assumption.
workload large_stripes extends reordered { table.samples_per_chunk = 2048 }
