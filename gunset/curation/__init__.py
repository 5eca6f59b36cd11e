"""Quality checks, near-duplicates and leaks."""
