-- Added to any schema that lacks them. Code that does not know them can still use the schema, so
-- the layout is still 1.

-- An index on `length` would slow every append. This flag changes once between two summaries.
ALTER TABLE {schema}.runs ADD COLUMN outdated boolean NOT NULL DEFAULT true;
CREATE INDEX runs_outdated ON {schema}.runs (ended NULLS FIRST) WHERE outdated;

CREATE FUNCTION {schema}.outdate() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.outdated := true;
    RETURN NEW;
END $$;
CREATE TRIGGER outdate BEFORE UPDATE OF length ON {schema}.runs
    FOR EACH ROW WHEN (NOT OLD.outdated AND NEW.length <> OLD.length)
    EXECUTE FUNCTION {schema}.outdate();

-- It repeats columns of runs, so that a search reads this table alone.
CREATE TABLE {schema}.summaries (
    run bytea PRIMARY KEY REFERENCES {schema}.runs ON DELETE CASCADE,
    id bytea NOT NULL,
    workflow bytea NOT NULL,
    status bytea NOT NULL,
    created float8 NOT NULL,
    needy boolean NOT NULL,
    words bytea NOT NULL,
    body bytea NOT NULL
);
CREATE INDEX summaries_needy ON {schema}.summaries (created) WHERE needy;

CREATE PROCEDURE {schema}.summarise(
    _keys bytea[], _creators bytea[], _lengths integer[], _needy boolean[], _words bytea[],
    _bodies bytea[]
) LANGUAGE plpgsql AS $$
BEGIN
    SET LOCAL synchronous_commit = off;
    -- In one order, so that two of these cannot deadlock.
    PERFORM FROM {schema}.runs WHERE key = ANY(_keys) ORDER BY key FOR NO KEY UPDATE;
    WITH given AS (
        SELECT * FROM unnest(_keys, _creators, _lengths, _needy, _words, _bodies)
            AS g (run, creator, length, needy, words, body)
    ), marked AS (
        UPDATE {schema}.runs r SET outdated = r.length <> g.length FROM given g
        WHERE r.key = g.run AND r.creator = g.creator
        RETURNING r.key, r.id, r.workflow, r.status, r.created, g.needy, g.words, g.body
    )
    INSERT INTO {schema}.summaries SELECT * FROM marked ON CONFLICT (run) DO UPDATE
    SET status = excluded.status, needy = excluded.needy, words = excluded.words,
        body = excluded.body;
    COMMIT;
END $$;
