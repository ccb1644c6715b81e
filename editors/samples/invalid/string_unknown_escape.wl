path = "a\qb"
