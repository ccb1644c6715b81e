ranks
= 4
