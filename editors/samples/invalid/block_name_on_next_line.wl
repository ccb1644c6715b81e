phase
train {}
