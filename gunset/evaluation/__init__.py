"""Scores and their intervals, and the distortions that they are taken under."""
