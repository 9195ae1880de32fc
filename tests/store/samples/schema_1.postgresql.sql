-- The tables of schema version 1, on PostgreSQL.
CREATE TABLE ldai_store (
    version INTEGER NOT NULL,
    hash_key TEXT NOT NULL
);
CREATE TABLE ldai_runs (
    seq BIGSERIAL NOT NULL,
    id TEXT COLLATE "C" NOT NULL,
    kind TEXT NOT NULL,
    task_type TEXT NOT NULL,
    status TEXT NOT NULL,
    stage INTEGER NOT NULL,
    started_at DOUBLE PRECISION NOT NULL,
    due_at DOUBLE PRECISION,
    parent_id TEXT COLLATE "C",
    variation_id TEXT,
    identities TEXT,
    body TEXT NOT NULL,
    PRIMARY KEY (seq),
    UNIQUE (id)
);
CREATE INDEX ldai_runs_by_kind ON ldai_runs (kind, started_at, seq);
CREATE INDEX ldai_runs_by_task ON ldai_runs (task_type, started_at, seq);
CREATE INDEX ldai_runs_by_status ON ldai_runs (status, started_at, seq) WHERE status <> 'completed';
CREATE INDEX ldai_runs_by_time ON ldai_runs (started_at, seq);
CREATE INDEX ldai_runs_by_parent ON ldai_runs (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX ldai_runs_by_variation ON ldai_runs (variation_id) WHERE variation_id IS NOT NULL;
CREATE TABLE ldai_marks (
    mark BIGINT NOT NULL,
    started_at DOUBLE PRECISION NOT NULL,
    seq BIGINT NOT NULL,
    PRIMARY KEY (mark, started_at, seq)
);
CREATE TABLE ldai_variations (
    id TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (id)
);
CREATE TABLE ldai_scores (
    run_id TEXT COLLATE "C" NOT NULL,
    source TEXT NOT NULL,
    name TEXT NOT NULL,
    value DOUBLE PRECISION NOT NULL,
    reasoning TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (run_id, source, name)
);
CREATE TABLE ldai_spend (
    span BIGINT NOT NULL,
    start BIGINT NOT NULL,
    kind TEXT NOT NULL,
    task_type TEXT NOT NULL,
    variation TEXT NOT NULL,
    model TEXT NOT NULL,
    answered_by TEXT NOT NULL,
    calls BIGINT NOT NULL,
    metered BIGINT NOT NULL,
    priced BIGINT NOT NULL,
    input BIGINT NOT NULL,
    output BIGINT NOT NULL,
    cached BIGINT NOT NULL,
    cache_write BIGINT NOT NULL,
    reasoning BIGINT NOT NULL,
    cost DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (span, start, kind, task_type, variation, model, answered_by)
);
CREATE TABLE ldai_documents (
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    body TEXT NOT NULL,
    written_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (namespace, name)
);
