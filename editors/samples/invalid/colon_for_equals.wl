ranks: 4
