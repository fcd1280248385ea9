"""Tests mirror the package; shared fixtures live here."""
