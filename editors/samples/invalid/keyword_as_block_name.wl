phase match {}
