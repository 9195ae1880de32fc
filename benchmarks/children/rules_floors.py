"""The least that each command on a store of runs must do: show|run|scan|learn STORE [RUN]."""

import sys

import click

from ldai.store.database import Store

job, path, *run_id = sys.argv[1:]
with Store(path, variations=False) as store:
    if job in ("show", "run"):
        click.echo((store.documents("invariants")["refunds"], *map(store.get, run_id)))
    elif job == "scan":
        click.echo(len({run.fingerprints for run in store.runs()}))
    else:
        words: set[str] = set()
        for run in store.runs():
            words.update(run.output.split(), *[message.text.split() for message in run.steps[-1].request.messages])
        store.documents("floor")["refunds"] = len(words)
