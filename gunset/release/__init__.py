"""What is published: data, manifest and card."""
