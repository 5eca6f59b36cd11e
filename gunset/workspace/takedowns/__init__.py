"""What a takedown erases, and what keeps it from coming back."""
