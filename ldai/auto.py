"""Importing this records the process's model calls to the file that SHADOW_SESSION_OUTPUT names, if it is set."""

from ldai.recording.environment import start_session

session = start_session()
