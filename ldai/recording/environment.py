"""The environment variables that start a session in a process, and make its children add to the same file."""

import os
from pathlib import Path

from ldai.recording.session import Session
from ldai.recording.trace_context import TRACE_ID

OUTPUT = "SHADOW_SESSION_OUTPUT"
TAGS = "SHADOW_SESSION_TAGS"
INSTRUMENT = "SHADOW_AUTO_INSTRUMENT"
ROOT = "LDAI_SESSION_ROOT"
"""The root id and the path of the file that a parent process has started."""


def read_tags(text: str) -> dict[str, str]:
    """`k=v,k2=v2`. Entries of another form are skipped."""
    pairs = (entry.partition("=") for entry in text.split(","))
    return {name.strip(): value.strip() for name, sign, value in pairs if sign and name.strip()}


def shared_environment(session: Session) -> dict[str, str]:
    path = str(session.output_path)
    return {OUTPUT: path, ROOT: f"{session.root_id} {path}", TRACE_ID: session.trace_id}


def start_session() -> Session | None:
    """Open the session that the environment asks for, if it asks for one."""
    if not (output := os.environ.get(OUTPUT)):
        return None
    tags, instrument = read_tags(os.environ.get(TAGS, "")), os.environ.get(INSTRUMENT) != "0"
    session = Session(output, tags, auto_instrument=instrument, write_through=True)
    root_id, _, path = os.environ.get(ROOT, "").partition(" ")
    session.open_until_exit(root_id if Path(path) == session.output_path and os.path.exists(path) else None)
    os.environ.update(shared_environment(session))
    return session
