"""Playing turns on a Ray cluster."""
