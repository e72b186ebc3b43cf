"""Case generation, timers and the result record."""
