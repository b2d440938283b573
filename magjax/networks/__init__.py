"""MAG's networks. Images are (N, H, W, 3) in [-1, 1].

Generators return values before the tanh. `forensics_core.nn.networks` says how they are called.
"""
