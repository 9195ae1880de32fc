"""One module for each area. Each has `rows(seed, full)`, which yields its measurements."""
