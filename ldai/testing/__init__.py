"""Tests for code that uses ldai, with no account, no model and no network."""

from ldai.testing.sandbox import Event, Sandbox
from ldai.testing.script import Script

__all__ = ["Event", "Sandbox", "Script"]
