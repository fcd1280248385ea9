"""The Python API. `evalkit` itself exports these names, and loads each on first use."""
