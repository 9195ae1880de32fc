"""What every queue shares: its defaults, and running a task that it delivers."""

import ldai
from ldai.core.errors import LdaiError

QUEUE_NAME = "ldai"
"""A queue of their own keeps shadows from delaying the application's jobs."""
EXPIRES_SECONDS = 3600


def run_delivered(text: str, client: ldai.Client | None) -> None:
    """Run a shadow or a judge on `client`, or on one made from the environment, and store and track it.

    A shadow's failure is its fate, and no reason to deliver it again. A task that could not be tried, such as one of a
    newer format, has no fate. That alone raises, so that it shows among the queue's failed jobs.
    """
    outcome = (client or ldai).run_shadow(text)
    if outcome.run is None:
        raise LdaiError(outcome.error)
