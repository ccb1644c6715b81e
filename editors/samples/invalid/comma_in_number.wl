files = 65,536
