"""The sets of `magjax`. Each file is the set of its name."""
