"""The conditions under which a detector is scored."""
