"""Finding and cropping faces, and the data that face models train on."""
