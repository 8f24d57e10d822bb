-- A pg_dump of schema version 1, with jobs in every state. It never changes.

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE FUNCTION public.brimful_count(p_pool bytea, p_pending bigint, p_dead bigint, p_low uuid) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE brimful_counts
    SET pending = pending + p_pending, dead = dead + p_dead, low = least(low, p_low)
    WHERE pool = p_pool AND slot = (
        SELECT slot FROM brimful_counts WHERE pool = p_pool LIMIT 1 FOR UPDATE SKIP LOCKED);
    IF NOT FOUND THEN
        INSERT INTO brimful_counts (pool, pending, dead, low)
        VALUES (p_pool, p_pending, p_dead, p_low);
    END IF;
END $$;

CREATE FUNCTION public.brimful_exchange(p_pool bytea, p_max_jobs bigint, p_lease bigint, p_done_ids uuid[], p_done_tokens bigint[], p_rest_ids uuid[], p_rest_tokens bigint[], p_rest_dues bigint[], p_rest_attempts bigint[], p_rest_reasons bytea[], p_rest_errors bytea[], p_renew_ids uuid[], p_renew_tokens bigint[], p_new_ids uuid[], p_new_kinds bytea[], p_new_payloads bytea[], p_new_dues bigint[], p_new_attempts bigint[], p_new_reasons bytea[], p_new_errors bytea[], p_kinds bytea[], p_floors timestamp with time zone[], p_limit bigint, p_token bigint) RETURNS TABLE(o_what text, o_id uuid, o_number bigint, o_kind bytea, o_payload bytea, o_lapsed boolean, o_floor timestamp with time zone)
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    AS $$
DECLARE
    MICROSECOND constant interval := '1 microsecond';
    -- A job is due from before its commit, so a floor stays this far behind the present.
    COMMIT_LAG constant interval := '1 second';
    v_named uuid[] := p_done_ids || p_rest_ids || p_renew_ids || p_new_ids;
    v_now timestamptz;
    v_rows tid[];
    v_pending bigint := 0;
    v_dead bigint := 0;
    v_room bigint;
    v_refused uuid[];
    v_heads timestamptz[];
BEGIN
    IF cardinality(v_named) > 0 THEN
        SELECT array_agg(job.ctid) FILTER (WHERE job.token = named.token) INTO v_rows
        FROM (SELECT * FROM unnest(v_named, p_done_tokens) u (id, token) ORDER BY id) named,
        LATERAL (SELECT ctid, token FROM brimful_jobs
                 WHERE pool = p_pool AND id = named.id FOR UPDATE) job;
    END IF;
    v_now := clock_timestamp();

    -- Settle.
    IF v_rows IS NOT NULL THEN
        DELETE FROM brimful_jobs WHERE ctid = ANY (v_rows);
        v_pending := -cardinality(v_rows);
    END IF;
    FOR i IN 1..cardinality(p_rest_ids) LOOP
        UPDATE brimful_jobs
        SET token = NULL, due = v_now + p_rest_dues[i] * MICROSECOND, attempts = p_rest_attempts[i],
            reason = p_rest_reasons[i], error = coalesce(p_rest_errors[i], error)
        WHERE pool = p_pool AND id = p_rest_ids[i] AND token = p_rest_tokens[i];
        IF FOUND AND p_rest_dues[i] IS NULL THEN
            v_pending := v_pending - 1;
            v_dead := v_dead + 1;
        END IF;
    END LOOP;

    -- Renew.
    FOR i IN 1..cardinality(p_renew_ids) LOOP
        UPDATE brimful_jobs SET due = v_now + p_lease * MICROSECOND
        WHERE pool = p_pool AND id = p_renew_ids[i] AND token = p_renew_tokens[i];
        IF NOT FOUND THEN
            RETURN QUERY SELECT 'lost', p_renew_ids[i], p_renew_tokens[i],
                                NULL::bytea, NULL::bytea, NULL::boolean, NULL::timestamptz;
        END IF;
    END LOOP;

    -- Insert.
    IF cardinality(p_new_ids) > 0 THEN
        IF p_max_jobs IS NOT NULL THEN
            SELECT p_max_jobs - coalesce(sum(pending + dead), 0) - v_pending - v_dead INTO v_room
            FROM brimful_counts WHERE pool = p_pool;
        END IF;
        IF v_room < cardinality(p_new_ids) THEN
            v_refused := ARRAY(
                SELECT u.id FROM unnest(p_new_ids) u (id)
                WHERE (SELECT true FROM brimful_jobs WHERE pool = p_pool AND id = u.id) IS NULL
                OFFSET greatest(v_room, 0));
            RETURN QUERY SELECT 'refused', unnest(v_refused), NULL::bigint,
                                NULL::bytea, NULL::bytea, NULL::boolean, NULL::timestamptz;
        END IF;
        WITH added AS (
            INSERT INTO brimful_jobs (pool, id, kind, payload, due, attempts, reason, error, stored)
            SELECT p_pool, id, kind, payload, v_now + due * MICROSECOND, attempts, reason, error, v_now
            FROM unnest(p_new_ids, p_new_kinds, p_new_payloads,
                        p_new_dues, p_new_attempts, p_new_reasons, p_new_errors)
                 u (id, kind, payload, due, attempts, reason, error)
            WHERE v_refused[1] IS NULL OR id < v_refused[1]
            ON CONFLICT DO NOTHING
            RETURNING due)
        SELECT v_pending + count(due), v_dead + count(*) - count(due) INTO v_pending, v_dead
        FROM added;
    END IF;

    IF v_pending <> 0 OR v_dead <> 0 OR cardinality(p_new_ids) > 0 THEN
        PERFORM brimful_count(p_pool, v_pending, v_dead, p_new_ids[1]);
    END IF;

    -- Claim. A kind's head is its first due job, locked or not, since a peer may yet roll back.
    IF cardinality(p_kinds) = 0 THEN
        RETURN;
    END IF;
    v_heads := ARRAY(
        SELECT (SELECT due FROM brimful_jobs
                WHERE pool = p_pool AND kind = u.kind
                  AND due BETWEEN coalesce(u.floor, '-infinity') AND v_now
                ORDER BY due LIMIT 1)
        FROM unnest(p_kinds, p_floors) u (kind, floor));
    RETURN QUERY SELECT 'floor', NULL::uuid, NULL::bigint,
                        kind, NULL::bytea, NULL::boolean, least(head, v_now - COMMIT_LAG)
                 FROM unnest(p_kinds, v_heads) u (kind, head);

    v_rows := ARRAY(
        SELECT job.ctid FROM unnest(p_kinds, v_heads) u (kind, head),
        LATERAL (SELECT ctid, due, id FROM brimful_jobs
                 WHERE pool = p_pool AND kind = u.kind AND due BETWEEN u.head AND v_now
                 ORDER BY due, id LIMIT p_limit FOR UPDATE SKIP LOCKED) job
        ORDER BY job.due, job.id LIMIT p_limit);
    IF cardinality(v_rows) > 0 THEN
        RETURN QUERY SELECT 'claimed', id, attempts + 1,
                            kind, payload, token IS NOT NULL, NULL::timestamptz
                     FROM brimful_jobs WHERE ctid = ANY (v_rows) ORDER BY due, id;
        UPDATE brimful_jobs
        SET token = p_token, attempts = attempts + 1, due = v_now + p_lease * MICROSECOND
        WHERE ctid = ANY (v_rows);
    END IF;
END $$;

CREATE FUNCTION public.brimful_gauge(p_pool bytea, OUT o_pending bigint, OUT o_dead bigint, OUT o_stored timestamp with time zone) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    AS $$
DECLARE
    v_untidy boolean;
    v_freed record;
BEGIN
    SELECT total.pending, total.dead, first.stored,
           total.slots > 1 OR total.low IS DISTINCT FROM first.id
    INTO o_pending, o_dead, o_stored, v_untidy
    FROM (SELECT coalesce(sum(pending), 0) AS pending, coalesce(sum(dead), 0) AS dead,
                 (array_agg(low ORDER BY low))[1] AS low, count(*) AS slots
          FROM brimful_counts WHERE pool = p_pool) total
    LEFT JOIN LATERAL (
        SELECT id, stored FROM brimful_jobs
        WHERE pool = p_pool AND due IS NOT NULL AND id >= total.low ORDER BY id LIMIT 1
    ) first ON true;
    IF NOT v_untidy THEN
        RETURN;
    END IF;

    -- Fold the rows that nobody holds into one. Whoever wrote them has committed, so the next
    -- statement sees every job that their `low` stands for.
    WITH freed AS (
        DELETE FROM brimful_counts WHERE pool = p_pool AND slot = ANY (ARRAY(
            SELECT slot FROM brimful_counts WHERE pool = p_pool FOR UPDATE SKIP LOCKED))
        RETURNING pending, dead, low)
    SELECT sum(pending) AS pending, sum(dead) AS dead, (array_agg(low ORDER BY low))[1] AS low
    INTO v_freed FROM freed;
    IF v_freed.pending IS NOT NULL THEN
        INSERT INTO brimful_counts (pool, pending, dead, low)
        VALUES (p_pool, v_freed.pending, v_freed.dead, (
            SELECT id FROM brimful_jobs
            WHERE pool = p_pool AND due IS NOT NULL AND id >= v_freed.low ORDER BY id LIMIT 1));
    END IF;
END $$;

CREATE FUNCTION public.brimful_mend(p_pool bytea, p_ids uuid[], p_delete boolean) RETURNS bigint
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
DECLARE
    v_rows tid[];
    v_pending bigint;
    v_dead bigint;
    v_low uuid;
BEGIN
    SELECT array_agg(job.ctid), count(job.due), count(*) - count(job.due),
           (array_agg(named.id ORDER BY named.id))[1]
    INTO v_rows, v_pending, v_dead, v_low
    FROM (SELECT DISTINCT id FROM unnest(p_ids) u (id) ORDER BY id) named,
    LATERAL (SELECT ctid, due FROM brimful_jobs
             WHERE pool = p_pool AND id = named.id AND brimful_state(due, token) <> 'running'
             FOR UPDATE) job;

    IF v_rows IS NULL THEN
        RETURN 0;
    ELSIF p_delete THEN
        DELETE FROM brimful_jobs WHERE ctid = ANY (v_rows);
        PERFORM brimful_count(p_pool, -v_pending, -v_dead, NULL);
    ELSE
        UPDATE brimful_jobs SET due = clock_timestamp(), token = NULL, attempts = 0
        WHERE ctid = ANY (v_rows);
        PERFORM brimful_count(p_pool, v_dead, -v_dead, v_low);
    END IF;
    RETURN v_pending + v_dead;
END $$;

CREATE FUNCTION public.brimful_state(due timestamp with time zone, token bigint) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE WHEN due IS NULL THEN 'dead'
                WHEN due <= statement_timestamp() THEN 'ready'
                WHEN token IS NULL THEN 'delayed'
                ELSE 'running' END
$$;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE public.brimful_counts (
    pool bytea NOT NULL,
    slot bigint DEFAULT txid_current() NOT NULL,
    pending bigint NOT NULL,
    dead bigint NOT NULL,
    low uuid
)
WITH (vacuum_truncate=off);

CREATE TABLE public.brimful_jobs (
    id uuid NOT NULL,
    due timestamp with time zone,
    token bigint,
    attempts bigint NOT NULL,
    stored timestamp with time zone NOT NULL,
    pool bytea NOT NULL,
    kind bytea NOT NULL,
    reason bytea NOT NULL,
    error bytea,
    payload bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='50000', vacuum_index_cleanup='on', vacuum_truncate=off);

CREATE TABLE public.brimful_schema (
    version integer NOT NULL
);

INSERT INTO public.brimful_counts VALUES ('orders', 1, 4, 1, '00000000-0000-0000-0000-000000000001');
INSERT INTO public.brimful_counts VALUES ('mail', 1, 1, 0, '00000000-0000-0000-0000-000000000006');

INSERT INTO public.brimful_jobs VALUES ('00000000-0000-0000-0000-000000000001', '3000-01-01 00:00:00+00', 7, 1, '2024-01-01 00:00:00+00', 'orders', 'receipt', 'overflow', NULL, '{"order":1}');
INSERT INTO public.brimful_jobs VALUES ('00000000-0000-0000-0000-000000000002', '2024-01-01 00:00:30+00', 8, 1, '2024-01-01 00:00:00+00', 'orders', 'receipt', 'overflow', NULL, '{"order":2}');
INSERT INTO public.brimful_jobs VALUES ('00000000-0000-0000-0000-000000000003', '2024-01-02 00:00:00+00', NULL, 0, '2024-01-02 00:00:00+00', 'orders', 'receipt', 'overflow', NULL, '{"order":3}');
INSERT INTO public.brimful_jobs VALUES ('00000000-0000-0000-0000-000000000004', '3000-01-01 00:00:00+00', NULL, 2, '2024-01-02 00:00:00+00', 'orders', 'receipt', 'failed', 'no paper', '{"order":4}');
INSERT INTO public.brimful_jobs VALUES ('00000000-0000-0000-0000-000000000005', NULL, NULL, 20, '2024-01-02 00:00:00+00', 'orders', 'receipt', 'failed', 'no paper', '{"order":5}');
INSERT INTO public.brimful_jobs VALUES ('00000000-0000-0000-0000-000000000006', '2024-01-02 00:00:00+00', NULL, 0, '2024-01-02 00:00:00+00', 'mail', 'receipt', 'overflow', NULL, '{"order":6}');

INSERT INTO public.brimful_schema VALUES (1);

ALTER TABLE ONLY public.brimful_counts
    ADD CONSTRAINT brimful_counts_pkey PRIMARY KEY (pool, slot);

ALTER TABLE ONLY public.brimful_jobs
    ADD CONSTRAINT brimful_jobs_pkey PRIMARY KEY (pool, id);

ALTER TABLE ONLY public.brimful_schema
    ADD CONSTRAINT brimful_schema_pkey PRIMARY KEY (version);

CREATE INDEX brimful_jobs_due ON public.brimful_jobs USING btree (pool, kind, due, id) WHERE (due IS NOT NULL);

CREATE INDEX brimful_jobs_pending ON public.brimful_jobs USING btree (pool, id) WHERE (due IS NOT NULL);

