"""The sets of `qnetjax`. Each file is the set of its name."""
