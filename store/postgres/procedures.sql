-- Every change to a run is one of these procedures. They are part of the layout: changing one
-- needs a new layout number.
--
-- Each locks the run's row, does its work and commits before the server sends any reply. A function
-- would commit only after its reply was sent, so a frozen client with a full socket would keep the
-- lock. Each may be called again with the same arguments after a lost reply.
--
-- Parameters start with an underscore. The INOUT ones are the reply.

CREATE FUNCTION {schema}.clock() RETURNS float8 LANGUAGE sql VOLATILE AS $$
    SELECT date_part('epoch', clock_timestamp())
$$;

CREATE FUNCTION {schema}.commands(_key bytea) RETURNS bytea[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT body FROM {schema}.inbox WHERE run = _key ORDER BY number);
END $$;

CREATE FUNCTION {schema}.add_events(
    _key bytea, _position integer, _events bytea[], _digests bytea[], _blobs bytea[]
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO {schema}.events
    SELECT _key, _position + number - 1, body FROM unnest(_events) WITH ORDINALITY e (body, number);
    IF cardinality(_digests) > 0 THEN
        INSERT INTO {schema}.blobs
        SELECT _key, * FROM unnest(_digests, _blobs) ON CONFLICT DO NOTHING;
    END IF;
END $$;

CREATE PROCEDURE {schema}.create_run(
    _key bytea, _request bytea, _id bytea, _workflow bytea, _owner bytea, _status bytea,
    _created float8, _updated float8,
    _events bytea[], _digests bytea[], _blobs bytea[], _in_bucket boolean,
    _inbox bytea[], _wake_at float8, _ended float8,  -- Of a run that comes from another store.
    _phase bytea, _tags bytea[],
    INOUT _is_creator boolean DEFAULT NULL
) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO {schema}.runs (
        key, id, creator, workflow, owner, status, created, updated, due, ended, length, in_bucket,
        phase
    ) VALUES (
        _key, _id, _request, _workflow, _owner, _status, _created, _updated,
        CASE WHEN _status = 'running' OR cardinality(_inbox) > 0 THEN {schema}.clock()
            ELSE _wake_at END,
        _ended, cardinality(_events), _in_bucket, coalesce(_phase, '')
    ) ON CONFLICT DO NOTHING;
    IF FOUND THEN
        PERFORM {schema}.add_events(_key, 0, _events, _digests, _blobs);
        INSERT INTO {schema}.inbox (run, body)
        SELECT _key, body FROM unnest(_inbox) WITH ORDINALITY c (body, place) ORDER BY place;
        INSERT INTO {schema}.tags SELECT DISTINCT _key, tag, _created FROM unnest(_tags) tag;
    END IF;
    _is_creator := EXISTS (SELECT FROM {schema}.runs WHERE key = _key AND creator = _request);
    COMMIT;
END $$;

CREATE PROCEDURE {schema}.post(
    _key bytea, _request bytea, _command bytea, _limit bigint, INOUT _outcome text DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    is_open boolean;
BEGIN
    SELECT ended IS NULL INTO is_open FROM {schema}.runs WHERE key = _key FOR UPDATE;
    _outcome := 'stored';
    IF EXISTS (SELECT FROM {schema}.receipts WHERE run = _key AND request = _request) THEN
        NULL;
    ELSIF is_open IS NOT TRUE THEN
        _outcome := 'closed';
    ELSIF _limit IS NULL OR (SELECT count(*) FROM {schema}.inbox WHERE run = _key) < _limit THEN
        INSERT INTO {schema}.inbox (run, body) VALUES (_key, _command);
        INSERT INTO {schema}.receipts VALUES (_key, _request);
        UPDATE {schema}.runs SET due = least(due, {schema}.clock()) WHERE key = _key;
    ELSIF NOT EXISTS (SELECT FROM {schema}.inbox WHERE run = _key AND body = _command) THEN
        _outcome := 'full';
    END IF;
    COMMIT;
END $$;

-- The reply is all NULL if the lease cannot be had.
CREATE PROCEDURE {schema}.acquire(
    _key bytea, _token bytea, _position bigint, _seconds float8,
    INOUT _events bytea[] DEFAULT NULL, INOUT _inbox bytea[] DEFAULT NULL,
    INOUT _lapsed boolean DEFAULT NULL, INOUT _watched boolean DEFAULT NULL
) LANGUAGE plpgsql AS $$
BEGIN
    UPDATE {schema}.runs
    SET token = _token, lease = {schema}.clock() + _seconds,
        lapsed = CASE WHEN token = _token THEN lapsed ELSE token IS NOT NULL END
    WHERE key = _key AND ended IS NULL
        AND (token IS NULL OR token = _token OR lease <= {schema}.clock())
    RETURNING lapsed, watched > {schema}.clock() INTO _lapsed, _watched;
    IF FOUND THEN
        _inbox := {schema}.commands(_key);
        _events := ARRAY(
            SELECT body FROM {schema}.events
            WHERE run = _key AND position >= _position ORDER BY position
        );
    END IF;
    COMMIT;
END $$;

-- In this and the next, a NULL inbox means that the caller is fenced.
CREATE PROCEDURE {schema}.renew(
    _key bytea, _token bytea, _seconds float8, INOUT _inbox bytea[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
BEGIN
    UPDATE {schema}.runs SET lease = {schema}.clock() + _seconds
    WHERE key = _key AND token = _token;
    IF FOUND THEN
        _inbox := {schema}.commands(_key);
    END IF;
    COMMIT;
END $$;

CREATE PROCEDURE {schema}.append(
    _key bytea, _write bytea, _token bytea, _position bigint, _seconds float8,
    _status bytea, _consume integer, _then text, _wake_at float8, _phase bytea,
    _events bytea[], _digests bytea[], _blobs bytea[], _in_bucket boolean,
    INOUT _inbox bytea[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    held {schema}.runs;
    moment float8;
    writes boolean := false;
BEGIN
    SELECT * INTO held FROM {schema}.runs WHERE key = _key FOR UPDATE;
    moment := {schema}.clock();
    IF EXISTS (SELECT FROM {schema}.receipts WHERE run = _key AND request = _write) THEN
        _inbox := ARRAY[]::bytea[];
    ELSIF held.token = _token AND held.last_write = _write THEN
        _inbox := {schema}.commands(_key);
    ELSIF held.token = _token AND held.length = _position THEN
        _inbox := ({schema}.commands(_key))[_consume + 1:];
        writes := _then = 'hold' OR cardinality(_inbox) = 0;
    END IF;

    IF writes THEN
        PERFORM {schema}.add_events(_key, held.length, _events, _digests, _blobs);
        IF _consume > 0 THEN
            DELETE FROM {schema}.inbox WHERE run = _key AND number IN (
                SELECT number FROM {schema}.inbox WHERE run = _key ORDER BY number LIMIT _consume
            );
        END IF;
        IF _then <> 'hold' THEN
            INSERT INTO {schema}.receipts VALUES (_key, _write);
            DELETE FROM {schema}.news WHERE run = _key;
        END IF;
        UPDATE {schema}.runs SET
            status = _status, updated = moment, last_write = _write, lease = moment + _seconds,
            length = length + cardinality(_events), in_bucket = in_bucket OR _in_bucket,
            phase = coalesce(_phase, CASE WHEN cardinality(_events) = 0 THEN phase ELSE '' END),
            token = CASE WHEN _then = 'hold' THEN token END,
            ended = CASE WHEN _then = 'end' THEN moment END,
            due = CASE
                WHEN _then = 'hold' AND _status = 'running' THEN least(due, moment)
                WHEN _then = 'hold' THEN due
                WHEN _then = 'release' AND _status = 'running' THEN coalesce(_wake_at, moment)
                WHEN _then = 'release' THEN _wake_at
            END
        WHERE key = _key;
    ELSIF _inbox IS NOT NULL THEN
        UPDATE {schema}.runs SET lease = moment + _seconds WHERE key = _key AND token = _token;
    END IF;
    COMMIT;
END $$;

CREATE PROCEDURE {schema}.release(_key bytea, _token bytea) LANGUAGE plpgsql AS $$
BEGIN
    UPDATE {schema}.runs SET token = NULL, due = least(due, {schema}.clock())
    WHERE key = _key AND token = _token;
    IF FOUND THEN
        DELETE FROM {schema}.news WHERE run = _key;
    END IF;
    COMMIT;
END $$;

CREATE PROCEDURE {schema}.put_blob(
    _key bytea, _name bytea, _body bytea, _in_bucket boolean
) LANGUAGE plpgsql AS $$
BEGIN
    UPDATE {schema}.runs SET in_bucket = true WHERE key = _key AND _in_bucket;
    INSERT INTO {schema}.blobs
    SELECT key, _name, _body FROM {schema}.runs WHERE key = _key FOR KEY SHARE
    ON CONFLICT (run, name) DO UPDATE SET body = excluded.body;
    COMMIT;
END $$;

CREATE PROCEDURE {schema}.index_phase(
    _key bytea, _position bigint, _phase bytea
) LANGUAGE plpgsql AS $$
BEGIN
    UPDATE {schema}.runs SET phase = _phase WHERE key = _key AND length = _position;
    COMMIT;
END $$;

-- This and the next do not wait for the disk, so they hold the run's row only briefly.
CREATE PROCEDURE {schema}.put_news(_key bytea, _token bytea, _body bytea) LANGUAGE plpgsql AS $$
BEGIN
    SET LOCAL synchronous_commit = off;
    INSERT INTO {schema}.news
    SELECT key, _body FROM {schema}.runs WHERE key = _key AND token = _token FOR SHARE
    ON CONFLICT (run) DO UPDATE SET body = excluded.body;
    COMMIT;
END $$;

CREATE PROCEDURE {schema}.mark_watched(_key bytea, _seconds float8) LANGUAGE plpgsql AS $$
BEGIN
    SET LOCAL synchronous_commit = off;
    UPDATE {schema}.runs SET watched = {schema}.clock() + _seconds WHERE key = _key;
    COMMIT;
END $$;

-- It names the creator, so that a repeat cannot delete a new run with the same id.
CREATE PROCEDURE {schema}.delete_run(_key bytea, _creator bytea) LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM {schema}.runs WHERE key = _key AND creator = _creator;
    COMMIT;
END $$;
