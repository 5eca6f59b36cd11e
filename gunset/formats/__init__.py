"""Dataset formats: one file for each, with its reader and writer."""
