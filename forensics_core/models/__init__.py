"""Trained models: exports, and loading from an export or a workdir."""
