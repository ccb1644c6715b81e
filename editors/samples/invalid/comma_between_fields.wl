dataset d { format = npz, files = 3 }
