"""Splice detection with MAG."""
