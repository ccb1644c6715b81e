# warp's `--objects`, `--obj.size`, `--concurrent` and `--duration`, with its defaults. Each rank stands for one client.
param objects = 2500
param object_size = 10 MiB
param concurrent = 20
param time = 5 min

# No run gets through this many operations of one kind, so that `time` always ends it.
let endless = 1e12

# The pattern of `warp mixed`: 45% GET, 30% STAT, 15% PUT and 10% DELETE, on an object store or a directory.
# warp picks among all objects that exist. Here GET and STAT pick among the rank's `objects`, PUT adds new objects, and
# DELETE removes the oldest of the new objects. A third of the new objects stay, until the next run or `wlrun clean`.
workload warp_mixed {
  dataset stored { format = raw; files = ranks * objects; file_size = object_size }
  dataset added { format = raw; files = endless; file_size = object_size }

  phase mixed {
    mix = [get, head, put, remove]
    workers = concurrent
    duration = time
    request = object_size
    # In a directory, the page cache would otherwise serve an object that is read again.
    phase get { share = 45%; read = stored | shard | draw(endless); io = direct; open = per_unit }
    phase head { share = 30%; stat = stored | shard | draw(endless); stream_seed = 1 }
    phase put { share = 15%; write = added | shard }
    phase remove { share = 10%; delete = added | shard }
  }
}
