"""The Flask app and Celery worker of examples/servers, with a short timeout, so a lost shadow soon reads as lost."""

import functools

import ldai

ldai.Client = functools.partial(ldai.Client, shadow_timeout_ms=3_000)

from celery_worker import app as celery  # noqa: E402, F401
from flask_app import app as flask  # noqa: E402, F401
