"""Selects shadows, runs them, and gives each one fate."""
