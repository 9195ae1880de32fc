"""Writing and checking a release certificate, beside shadow-diff."""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Row, peer_python
from benchmarks.turns import beside, in_turns
from ldai.experiments.certificate_keys import new_key
from tests.support.views import recorded

_LDAI = [sys.executable, "-m", "ldai"]
_FILES = ("baseline.agentlog", "candidate.agentlog")
_CERTIFY = ("certify", _FILES[1], "--agent-id", "bot@1", "-o")


def _commands(folder: Path, size: int, peer_compares: bool) -> Iterator[Row]:
    shadow = peer_python("shadow-diff").with_name("shadow")
    run = partial(in_turns, env={"LDAI_SEMANTIC": "lexical"}, cwd=folder)
    ours, theirs = run([*_LDAI, *_CERTIFY, "ours.json"], [shadow, *_CERTIFY, "theirs.json"])
    yield beside("ldai certify", size, ours, "shadow-diff", theirs)
    new_key(folder / "key")
    against, other = "ldai diff --json", [*_LDAI, "diff", *_FILES, "--json"]
    if peer_compares:
        against, other = "shadow-diff, unsigned", [shadow, *_CERTIFY, "both.json", "--baseline", _FILES[0]]
    ours, theirs = run([*_LDAI, *_CERTIFY, "signed.json", "--baseline", _FILES[0], "--key", "key"], other, rounds=2)
    yield beside("ldai certify --baseline --key", size, ours, against, theirs)
    plain, signed, theirs = run(
        [*_LDAI, "verify-cert", "ours.json"],
        [*_LDAI, "verify-cert", "signed.json", "--public-key", "key.pub"],
        [shadow, "verify-cert", "theirs.json"],
    )
    yield beside("ldai verify-cert", size, plain, "shadow-diff, which reads no trace", theirs)
    yield beside("ldai verify-cert --public-key", size, signed, "shadow-diff, unsigned", theirs)


def rows(seed: int, full: bool) -> Iterator[Row]:
    for size in (100, 1_000, 10_000) if full else (100, 1_000):
        with tempfile.TemporaryDirectory() as name:
            recorded(Path(name), size, reword=0.5, seed=seed)
            # shadow-diff takes minutes to compare 10,000 pairs.
            yield from _commands(Path(name), size, peer_compares=size <= (1_000 if full else 100))
