"""Variants, the built-in loop, the admission guard, and the bridge to users' agents."""
