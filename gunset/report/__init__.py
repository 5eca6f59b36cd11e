"""Offline HTML pages and their plots."""
