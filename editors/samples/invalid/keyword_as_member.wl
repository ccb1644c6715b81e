x = a.none
