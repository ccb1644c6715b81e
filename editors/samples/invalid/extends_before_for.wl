rule a extends b for phase {}
