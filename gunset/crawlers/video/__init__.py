"""Frames of local and downloaded videos."""
