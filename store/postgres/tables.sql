-- Layout 1. Text is held as UTF-8 in bytea, since PostgreSQL's text cannot hold NUL.
-- Names are indexed by their SHA-256, since an index entry is limited to about 2,700 bytes.
-- Times are Unix seconds.

CREATE TABLE {schema}.layout (version integer NOT NULL);
INSERT INTO {schema}.layout VALUES (1);

CREATE TABLE {schema}.runs (
    key bytea PRIMARY KEY,  -- sha256(id)
    id bytea NOT NULL,
    creator bytea NOT NULL,  -- The random id of the request that created the run.
    workflow bytea NOT NULL,
    owner bytea,
    status bytea NOT NULL,
    created float8 NOT NULL,
    updated float8 NOT NULL,
    due float8,
    ended float8,
    length integer NOT NULL DEFAULT 0,
    token bytea,
    lease float8 NOT NULL DEFAULT 0,
    lapsed boolean NOT NULL DEFAULT false,
    last_write bytea,
    in_bucket boolean NOT NULL DEFAULT false,
    phase bytea NOT NULL DEFAULT '',  -- sha256(phase), or empty if the phase is unknown.
    watched float8 NOT NULL DEFAULT 0  -- Until when.
) WITH (fillfactor = 80);  -- With room on the row's page, a renewal touches no index.

CREATE TABLE {schema}.events (
    run bytea REFERENCES {schema}.runs ON DELETE CASCADE,
    position integer,
    body bytea NOT NULL,
    PRIMARY KEY (run, position)
);
CREATE TABLE {schema}.inbox (
    run bytea REFERENCES {schema}.runs ON DELETE CASCADE,
    number bigint GENERATED ALWAYS AS IDENTITY,
    body bytea NOT NULL,
    PRIMARY KEY (run, number)
);
CREATE TABLE {schema}.blobs (
    run bytea REFERENCES {schema}.runs ON DELETE CASCADE,
    name bytea,
    body bytea NOT NULL,
    PRIMARY KEY (run, name)
);
-- The ids of posts, and of appends that gave up the lease, so that a repeat is recognised.
CREATE TABLE {schema}.receipts (
    run bytea REFERENCES {schema}.runs ON DELETE CASCADE,
    request bytea,
    PRIMARY KEY (run, request)
);
CREATE TABLE {schema}.tags (
    run bytea REFERENCES {schema}.runs ON DELETE CASCADE,
    tag bytea,
    at float8 NOT NULL,  -- When the run was created.
    PRIMARY KEY (run, tag)
);
-- Unlogged, so it is neither synced nor replicated, and a crash empties it.
CREATE UNLOGGED TABLE {schema}.news (
    run bytea PRIMARY KEY REFERENCES {schema}.runs ON DELETE CASCADE,
    body bytea NOT NULL
);

CREATE INDEX tags_by_tag ON {schema}.tags (tag, at);
CREATE INDEX runs_in_phase ON {schema}.runs (sha256(workflow), phase, created);
CREATE INDEX runs_due ON {schema}.runs (sha256(workflow), due) WHERE due IS NOT NULL;
CREATE INDEX runs_ended ON {schema}.runs (ended) WHERE ended IS NOT NULL;

-- One index for each combination of a listing's filters.
CREATE INDEX runs_by ON {schema}.runs (created);
CREATE INDEX runs_by_workflow ON {schema}.runs (sha256(workflow), created);
CREATE INDEX runs_by_status ON {schema}.runs (status, created);
CREATE INDEX runs_by_owner ON {schema}.runs (sha256(owner), created);
CREATE INDEX runs_by_workflow_status ON {schema}.runs (sha256(workflow), status, created);
CREATE INDEX runs_by_workflow_owner ON {schema}.runs (sha256(workflow), sha256(owner), created);
CREATE INDEX runs_by_status_owner ON {schema}.runs (status, sha256(owner), created);
CREATE INDEX runs_by_workflow_status_owner
    ON {schema}.runs (sha256(workflow), status, sha256(owner), created);
