x = a | take(1) + 1
