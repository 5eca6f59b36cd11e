"""Getting any detector's predictions."""
