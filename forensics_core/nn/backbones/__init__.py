"""Pretrained feature extractors, each beside its weight import."""
