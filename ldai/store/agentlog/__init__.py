"""The .agentlog exchange format: JSON Lines of content-addressed records."""

from ldai.store.agentlog.content_ids import canonical_json, content_id
from ldai.store.agentlog.payloads import request_payload, response_payload
from ldai.store.agentlog.reader import Problem, read_records, trace_files
from ldai.store.agentlog.records import Record
from ldai.store.agentlog.sessions import read_runs, runs_of
from ldai.store.agentlog.writer import write_runs

__all__ = [
    "Problem",
    "Record",
    "canonical_json",
    "content_id",
    "read_records",
    "read_runs",
    "request_payload",
    "response_payload",
    "runs_of",
    "trace_files",
    "write_runs",
]
