"""What several packages share. Nothing here imports the rest of evalkit."""
