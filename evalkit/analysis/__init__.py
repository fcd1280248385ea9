"""From scored turns to decisions: rates, paired comparison, calibration and the gate for CI."""
