"""A client whose shadows and judges go through RQ, and the settings of the worker that runs them.

LDAI_FLAGS=flags.yaml LDAI_DB=runs.db REDIS_URL=redis://127.0.0.1 rq worker -w rq.SimpleWorker -c rq_worker ldai
"""

import os

from redis import Redis

import ldai
from ldai.queues.rq import RQQueue, register_worker

REDIS_URL = os.environ["REDIS_URL"]
client = ldai.Client(queue=RQQueue(Redis.from_url(REDIS_URL)))
register_worker(client)
