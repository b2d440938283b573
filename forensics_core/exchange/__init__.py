"""Exchanging models with other tools and people: ONNX in both directions, and the Hugging Face hub."""
