"""One record of an .agentlog file: its envelope, its limits, and its line of text."""

from datetime import UTC, datetime
from typing import Any

from ldai.core.errors import InputError
from ldai.core.values import EMPTY, Json, JsonObject, to_json
from ldai.store.agentlog.content_ids import content_id, legal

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
    moment = datetime.fromtimestamp(min(max(seconds, 0), LAST_TIME), UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def time_of(record: JsonObject) -> float:
    """A record's `ts` in epoch seconds, or 0 if it has no readable one."""
    try:
        moment = datetime.fromisoformat(record["ts"])
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (KeyError, TypeError, ValueError):
        return 0.0


def new_record(kind: str, payload: Json, ts: str, parent: str | None, meta: JsonObject) -> Record:
    """A record with its id. A payload that holds what the format forbids is mended first."""
    try:
        record_id = content_id(payload)
    except InputError:
        record_id = content_id(payload := legal(payload))
    envelope = {"version": VERSION, "id": record_id, "kind": kind, "ts": ts, "parent": parent}
    return {**envelope, "meta": meta, "payload": payload} if meta else {**envelope, "payload": payload}


def line_of(record: Record) -> bytes:
    text = to_json(record)
    if "\\ud" in text:  # Perhaps a lone surrogate in `meta`, which would lose other readers the whole file.
        text = to_json(legal(record))
    if len(line := f"{text}\n".encode()) > MAX_LINE_BYTES:
        raise InputError(
            f"A {record['kind']} record is over the format's limit of {MAX_LINE_BYTES // 2**20} MiB a line."
        )
    return line
