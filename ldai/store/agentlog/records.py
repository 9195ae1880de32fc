"""One record of an .agentlog file: its envelope, its limits, and its line of text."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from ldai.core.errors import InputError
from ldai.core.values import EMPTY, Json, JsonObject
from ldai.store.agentlog.content_ids import content_id, legal
from ldai.store.encoding import encode

Record = dict[str, Any]
"""A parsed line: `version`, `id`, `kind`, `ts`, `parent`, `payload`, and perhaps `meta`."""

VERSION = "0.1"
MAX_LINE_BYTES = 16 * 2**20
LAST_TIME = 253_402_300_799
"""The last second of the year 9999."""

OWN = "ldai"
"""The key in `meta` of what the format has no place for. Other readers pass over it."""
OWN_VERSION = 1


def own_data(record: JsonObject) -> JsonObject:
    meta = record.get("meta")
    return (meta.get(OWN) or EMPTY) if meta else EMPTY


def timestamp(seconds: float) -> str:
    second, microseconds = divmod(round(min(max(seconds, 0), LAST_TIME) * 1e6), 10**6)
    return f"{_to_the_second(second)}.{microseconds // 1000:03}Z"


@lru_cache(maxsize=4)
def _to_the_second(second: int) -> str:
    return datetime.fromtimestamp(second, UTC).isoformat().removesuffix("+00:00")


def time_of(record: JsonObject) -> float:
    """A record's `ts` in epoch seconds, or 0 if it has no readable one."""
    try:
        moment = datetime.fromisoformat(record["ts"])
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except KeyError, TypeError, ValueError:
        return 0.0


def new_record(kind: str, payload: Json, ts: str, parent: str | None, meta: JsonObject) -> Record:
    """A record with its id. A payload that holds what the format forbids is mended first."""
    try:
        record_id = content_id(payload)
    except InputError:
        record_id = content_id(payload := legal(payload))
    record: Record = {"version": VERSION, "id": record_id, "kind": kind, "ts": ts, "parent": parent, "meta": meta}
    if not meta:
        del record["meta"]
    record["payload"] = payload
    return record


def line_of(record: Record) -> bytes:
    line = encode(record)
    if b"\\ud" in line:  # Perhaps a lone surrogate in `meta`, which would lose other readers the whole file.
        line = encode(legal(record))
    if len(line := line + b"\n") > MAX_LINE_BYTES:
        raise InputError(
            f"A {record['kind']} record is over the format's limit of {MAX_LINE_BYTES // 2**20} MiB a line."
        )
    return line
