let ranks_wanted = 2
