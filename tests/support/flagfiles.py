"""Sample flags files, and a real ldclient on top of one."""

import contextlib
import time

import ldclient

from ldai.flags.file import FileDataSource

SHORT = """\
# The bot on the orders page.
configs:
  support-bot:
    serve: large   # for now
    variations:
      large:
        provider: OpenAI
        model: gpt-4o
        instructions: Help {{name}} with their order.
      small:
        provider: OpenAI
        model: gpt-4o-mini
        parameters: {temperature: 0.2}
        instructions: Help {{name}} with their order. Be brief.
"""
SHADOWED = SHORT + "    shadows:\n      - {variation: small, rate: 0.5, id: s1}\n"
FUTURE = 4102444800000


def value(key, model, **fields):
    return {
        "_ldMeta": {"enabled": True, "variationKey": key, "version": 3},
        "model": {"name": model},
        "provider": {"name": "OpenAI"},
        "messages": [{"role": "system", "content": "Help {{name}}."}],
        **fields,
    }


def exported(model="gpt-4o", **fields):
    rule = {"id": "r-pro", "variation": 0, "clauses": [{"attribute": "plan", "op": "in", "values": ["pro"]}]}
    variations = [value("large", model, **fields), value("small", "gpt-4o-mini"), {"_ldMeta": {"enabled": False}}]
    flag = {"key": "support-bot", "version": 1, "on": True, "offVariation": 2, "fallthrough": {"variation": 0}}
    return {"flags": {"support-bot": {**flag, "rules": [rule], "variations": variations}}}


@contextlib.contextmanager
def serving(path):
    settings = ldclient.Config("local", update_processor_class=FileDataSource(path), send_events=False)
    with ldclient.LDClient(settings) as client:
        yield client


def evaluate(client, context=None, key="support-bot"):
    context = ldclient.Context.from_dict({"kind": "user", "key": "u1", **(context or {})})
    return client.variation_detail(key, context, None)


def model(client):
    return evaluate(client).value["model"]["name"]


def eventually(condition):
    """A reload announces itself by nothing but its effect."""
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
