"""Finding, cropping and tracking faces, and the data that face models train on."""
