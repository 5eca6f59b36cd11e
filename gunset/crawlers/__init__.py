"""Gathering pictures from sites and videos."""
