path = 'a'
