"""MAG's networks. Images are (N, H, W, 3) in [-1, 1].

Generators take the images and, when training, a random key for each. They return values before the tanh.
"""
