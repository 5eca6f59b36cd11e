"""Groups, JS divergence and the ways to split."""
