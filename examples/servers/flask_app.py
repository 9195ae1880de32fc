"""Flask under gunicorn, with shadows sent to celery_worker.py. The client is made before the fork, and needs no hook.

LDAI_FLAGS=flags.yaml LDAI_DB=runs.db REDIS_URL=redis://127.0.0.1 gunicorn --preload -w 2 --threads 16 flask_app:app
"""

from celery_worker import client
from flask import Flask, request

app = Flask(__name__)


@app.get("/ask")
def ask() -> dict[str, str]:
    config = client.config("support-bot", {"kind": "user", "key": request.args["user"]})
    result = config.invoke(request.args["question"])
    return {"answer": result.output, "variation": result.variation_key, "run": result.run_id}
