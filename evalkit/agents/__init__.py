"""Variants and pinning, the two guards, and the built-in loop."""
