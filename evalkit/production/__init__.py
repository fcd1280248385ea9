"""The gate around a client in production."""
