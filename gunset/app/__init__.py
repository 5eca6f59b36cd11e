"""The browser app of `gunset view`."""
