min-au = 90%
