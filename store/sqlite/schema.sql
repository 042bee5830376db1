CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    workflow TEXT NOT NULL,
    owner TEXT,
    status TEXT NOT NULL,
    created REAL NOT NULL,
    updated REAL NOT NULL,
    due REAL,
    ended REAL,
    length INTEGER NOT NULL DEFAULT 0,
    token TEXT,
    lease REAL NOT NULL DEFAULT 0,
    lapsed INTEGER NOT NULL DEFAULT 0,
    last_write TEXT,
    in_bucket INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE events (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    position INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (run, position)
);
CREATE TABLE inbox (
    number INTEGER PRIMARY KEY,
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    body TEXT NOT NULL
);
CREATE TABLE blobs (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    digest TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (run, digest)
);
CREATE TABLE releases (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    write TEXT NOT NULL,
    PRIMARY KEY (run, write)
) WITHOUT ROWID;

CREATE INDEX inbox_by_run ON inbox (run);
CREATE INDEX runs_due ON runs (workflow, due) WHERE due IS NOT NULL;
CREATE INDEX runs_ended ON runs (ended, workflow) WHERE ended IS NOT NULL;

-- One index for each combination of filters, so that no listing scans.
CREATE INDEX runs_by ON runs (created, id);
CREATE INDEX runs_by_workflow ON runs (workflow, created, id);
CREATE INDEX runs_by_status ON runs (status, created, id);
CREATE INDEX runs_by_owner ON runs (owner, created, id);
CREATE INDEX runs_by_workflow_status ON runs (workflow, status, created, id);
CREATE INDEX runs_by_workflow_owner ON runs (workflow, owner, created, id);
CREATE INDEX runs_by_status_owner ON runs (status, owner, created, id);
CREATE INDEX runs_by_workflow_status_owner ON runs (workflow, status, owner, created, id);
