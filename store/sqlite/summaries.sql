-- Added to any file that lacks them. Release 0.1.0 overlooks them, so the layout is still 1.

-- The journal's length when it was summarised.
ALTER TABLE runs ADD COLUMN summarised INTEGER NOT NULL DEFAULT -1;
CREATE INDEX runs_outdated ON runs (ended) WHERE summarised != length;

-- It repeats columns of runs, so that a search reads this table alone.
CREATE TABLE summaries (
    run TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    workflow TEXT NOT NULL,
    status TEXT NOT NULL,
    created REAL NOT NULL,
    needy INTEGER NOT NULL,
    words TEXT NOT NULL,
    row TEXT NOT NULL
);
-- By this, a search for a common word stops once its page is full.
CREATE INDEX summaries_by ON summaries (created, run);
CREATE INDEX summaries_needy ON summaries (created, run, workflow) WHERE needy;
