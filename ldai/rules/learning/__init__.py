"""Learns invariants: candidate rules are proposed from a sample of runs, and then tried on all of them."""
