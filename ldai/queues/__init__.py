"""Sends shadows and judges to a job queue."""
