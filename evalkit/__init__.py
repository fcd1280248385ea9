"""Find the stage at which a tool-calling agent fails, and whether a change helped."""
