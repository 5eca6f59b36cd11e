"""Label Studio, what is sent to it, and what its answers add up to."""
