"""Finds outputs that changed while their inputs did not."""
