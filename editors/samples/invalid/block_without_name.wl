phase { batch = 1 }
