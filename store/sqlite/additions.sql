-- Added to any file that lacks them. Release 0.1.0 overlooks them, so the layout is still 1.

-- The phase holds only while phase_at equals length, which a write by that release undoes.
ALTER TABLE runs ADD COLUMN phase TEXT;
ALTER TABLE runs ADD COLUMN phase_at INTEGER NOT NULL DEFAULT -1;
ALTER TABLE runs ADD COLUMN watched REAL NOT NULL DEFAULT 0;
CREATE INDEX runs_in_phase ON runs (workflow, phase, created, id);
CREATE INDEX runs_in_unknown_phase ON runs (workflow, created, id) WHERE phase_at != length;

CREATE TABLE tags (
    tag TEXT NOT NULL,
    at REAL NOT NULL,  -- When the run was created.
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    PRIMARY KEY (tag, at, run)
) WITHOUT ROWID;
CREATE INDEX tags_by_run ON tags (run);

CREATE TABLE news (
    run TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    body TEXT NOT NULL
);
