"""The commands that need a workspace, a file for each."""
