"""Captures model calls that other code makes, as runs in a store or as records in an .agentlog file."""
