"""Running a suite, and the run folder that keeps what happened."""
