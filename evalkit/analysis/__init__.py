"""From scored turns to decisions."""
