path = "{}"
