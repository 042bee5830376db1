-- Creates what the layout lacks. It travels as one message and is one transaction,
-- so a client that dies or freezes leaves no lock and no half-made layout.

SET TRANSACTION ISOLATION LEVEL READ COMMITTED;  -- To see what the lock's last holder created.
DO $install$
BEGIN
    PERFORM pg_advisory_xact_lock(1349011316, hashtext({name}));  -- The number spells "PhGt".
    -- CREATE SCHEMA IF NOT EXISTS would need the right to create one even when it exists.
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = {name}) THEN
        CREATE SCHEMA {schema};
    END IF;
    IF NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = {name} AND tablename = 'layout') THEN
        {tables}
        {procedures}
    END IF;
    IF (SELECT max(version) FROM {schema}.layout) = 1 AND NOT EXISTS (
        SELECT FROM pg_tables WHERE schemaname = {name} AND tablename = 'summaries'
    ) THEN
        {summaries}
    END IF;
END $install$
