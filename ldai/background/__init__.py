"""Bounded workers, deadlines, drain, fork and exit."""
