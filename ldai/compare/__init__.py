"""Pairs runs, measures them, and decides."""
