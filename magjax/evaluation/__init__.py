"""Scoring splice detectors against masks."""
