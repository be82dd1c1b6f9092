"""Post-processing a class map (the `finish` job): corrections, merges, sieving and areas."""
