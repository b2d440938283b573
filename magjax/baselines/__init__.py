"""The methods that the paper compares MAG with."""
