"""One shadowed config, and what LaunchDarkly and the store hold after it was served."""

from collections import Counter

from ldai.store.database import Store
from tests.support.launchdarkly import ai_flag, ai_variation

KEY = "support-bot"
USER = {"kind": "user", "key": "u1"}


def shadowed(candidate="gpt-4o-mini", primary="gpt-4o", serve="large", rate=1, **fields):
    """A flag that serves `large`, with `small` as its shadow. The first two arguments are their models."""
    variations = {"large": ai_variation(primary, **fields), "small": ai_variation(candidate, **fields)}
    return ai_flag(KEY, variations, serve, [{"variationKey": "small", "samplingRate": rate}] if candidate else [])


def successes(ld):
    """The run id of each success event, sorted: those of primaries, and those of shadows."""
    found = [event["data"] for event in ld.tracked("$ld:ai:generation:success")]
    return tuple(
        sorted(data["runId"] for data in found if data.get("isShadow", False) is side) for side in (False, True)
    )


def stored(target):
    """How many runs a store has of each kind and status, as in {"shadow completed": 3}."""
    with Store(target) as store:
        return dict(Counter(f"{run.kind} {run.status}" for run in store.runs())) if store.exists() else {}


def fates(client):
    """The client's counts of shadows, without the zeros."""
    return {fate: count for fate, count in client.stats().shadows.items() if count}
