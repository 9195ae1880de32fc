"""Captures model calls that the application makes by itself."""
