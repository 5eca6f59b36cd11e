"""Values and tools that every layer shares."""
