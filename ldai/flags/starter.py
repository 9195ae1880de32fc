"""Writes a starter flags file and a small app."""

from pathlib import Path

_FLAGS = """\
# A running app sees each edit. Check one with `ldai flags check`.
configs:
  support-bot:
    serve: large
    variations:
      large:
        provider: OpenAI
        model: gpt-4o
        instructions: Help {{name}} with their order.
      small:
        provider: OpenAI
        model: gpt-4o-mini
        instructions: Help {{name}} with their order. Be brief.
    shadows:
      # `small` also answers for this share of users, in the background. Nobody is served its answers.
      - {variation: small, rate: 1.0}
"""

_APP = '''\
"""Serves three questions, with a shadow on each. Afterwards, `ldai report` compares the two."""

import os
from pathlib import Path

import ldai

QUESTIONS = {"Ada": "Where is my order?", "Grace": "Can I change the address?", "Alan": "How do I get a refund?"}


def stand_in(request: ldai.Request) -> str:
    return f"A simulated answer from {request.model}. Set OPENAI_API_KEY to get a real one."


with ldai.Client(
    flags=Path(__file__).with_name("flags.yaml"),
    store=os.environ.get("LDAI_DB") or True,  # True is ~/.ldai/ldai.db, where `ldai report` looks.
    handlers=None if os.environ.get("OPENAI_API_KEY") else {"*": stand_in},
) as client:
    for name, question in QUESTIONS.items():
        config = client.config("support-bot", {"kind": "user", "key": name.lower()})
        print(f"{name}: {question}\\n  {config.invoke(question, variables={'name': name}).output}")

print(f"Shadows completed: {client.stats().shadows['completed']}. Next, run: ldai report")
'''


def write_starter(folder: Path) -> dict[Path, bool]:
    """Each file, and whether it was written. One that exists is left alone."""
    folder.mkdir(parents=True, exist_ok=True)
    return {folder / name: _create(folder / name, text) for name, text in (("flags.yaml", _FLAGS), ("app.py", _APP))}


def _create(path: Path, text: str) -> bool:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        return False
    return True
