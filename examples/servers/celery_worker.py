"""A client whose shadows and judges go through Celery, and the worker that runs them.

LDAI_FLAGS=flags.yaml LDAI_DB=runs.db REDIS_URL=redis://127.0.0.1 celery --app celery_worker worker
"""

import os

from celery import Celery

import ldai
from ldai.queues.celery import CeleryQueue, register_worker

app = Celery(broker=os.environ["REDIS_URL"])
client = ldai.Client(queue=CeleryQueue(app))
register_worker(app, client)
