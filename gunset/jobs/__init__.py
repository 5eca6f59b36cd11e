"""Stages put together into commands that need no workspace."""
