"""The one training loop, with its state, optimisers, devices, hosts, checkpoints and workdirs."""
