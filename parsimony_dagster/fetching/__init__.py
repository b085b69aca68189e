"""Plan calls, pace them, run them, check their results and keep secrets out of sight."""
