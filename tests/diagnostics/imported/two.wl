let ranks_wanted = 4
