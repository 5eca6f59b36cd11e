"""Gathering images from sites and videos."""
