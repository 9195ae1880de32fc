"""Replay, bisect, diagnose and certify."""
