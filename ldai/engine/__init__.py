"""Runs one variation: handler routing, the tool loop, streaming and judges."""
