"""One file for each data set: its tree, how its files pair up, and its citation."""
