"""The workspace's catalogue and its content-addressed files."""
