-- A pg_dump of schema version 2, with jobs in every state. It never changes.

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

CREATE TYPE public.brimful_answer AS (
	what text,
	id uuid,
	holder uuid,
	number bigint,
	label bytea,
	tenant bytea,
	kind bytea,
	payload bytea,
	lapsed boolean,
	lapses integer,
	ready_at timestamp with time zone
);

CREATE FUNCTION public.brimful_claim(p_pool bytea, p_lease_end timestamp with time zone, p_kinds bytea[], p_limit bigint, p_token bigint, p_defer_start boolean, p_max_bytes bigint, p_last_label bytea, p_labels bytea[], p_last_tenants bytea[], p_label_rooms bigint[], p_tenants bytea[], p_tenant_rooms bigint[], p_other_room bigint) RETURNS SETOF public.brimful_answer
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_limits_tenants constant boolean := p_other_room IS NOT NULL OR cardinality(p_tenants) > 0;
    v_left bigint := p_limit;
    v_bytes_left bigint := p_max_bytes;
    v_kinds bytea[];
    v_heads timestamptz[];
    -- The labels in turn, each with its room and the tenant that had its last turn.
    v_labels bytea[];
    v_rooms bigint[];
    v_lasts bytea[];
    -- The tenants that have no room left, and the tenant of each job so far if rooms are limited.
    v_full bytea[] := '{}';
    v_served bytea[] := '{}';
    v_open bigint;
    v_share bigint;
    v_want bigint;
    v_each bigint;
    v_lanes bytea[];
    v_spent bytea[];
    v_picked record;
    v_count bigint;
BEGIN
    SELECT array_agg(kind), array_agg(head) INTO v_kinds, v_heads
    FROM brimful_heads(p_pool, ARRAY(SELECT c FROM brimful_counts c WHERE pool = p_pool))
    WHERE kind = ANY (p_kinds);
    IF v_kinds IS NULL THEN
        RETURN;
    END IF;
    v_labels := brimful_next_labels(p_pool, v_kinds, coalesce(p_last_label, ''));
    FOR i IN 1..cardinality(v_labels) LOOP
        v_rooms[i] := coalesce(p_label_rooms[array_position(p_labels, v_labels[i])], p_limit);
        v_lasts[i] := coalesce(p_last_tenants[array_position(p_labels, v_labels[i])], '');
    END LOOP;
    IF v_limits_tenants THEN
        v_full := ARRAY(SELECT tenant FROM unnest(p_tenants, p_tenant_rooms) u (tenant, room)
                        WHERE room = 0);
    END IF;

    <<rounds>>
    WHILE v_left > 0 LOOP
        v_open := cardinality(array_remove(v_rooms, 0::bigint));
        EXIT WHEN coalesce(v_open, 0) = 0;
        v_share := greatest(v_left / v_open, 1);
        -- A tenant's room is shared between labels, so none may take it all in one go.
        IF v_limits_tenants AND v_open > 1 THEN
            v_share := least(v_share, cardinality(v_served) / (4 * v_open) + 1);
        END IF;

        FOR i IN 1..cardinality(v_labels) LOOP
            v_want := least(v_share, v_rooms[i], v_left);
            -- The lanes that have run short. One may still show jobs, which a peer has locked.
            v_spent := '{}';
            WHILE v_want > 0 LOOP
                v_lanes := brimful_next_tenants(p_pool, v_kinds, v_labels[i], v_lasts[i],
                                                v_full || v_spent, v_want);
                v_each := v_want / greatest(cardinality(v_lanes), 1);

                -- Lock `v_each` jobs of each lane, and keep those that fit, in the order of turns.
                SELECT array_agg(ctid) FILTER (WHERE fits) AS rows,
                       array_agg(tenant) FILTER (WHERE fits) AS tenants,
                       array_agg(id) FILTER (WHERE lapsed) AS lapsed,
                       array_agg(tenant) FILTER (WHERE round = v_each) AS unspent,
                       max(bytes) AS bytes, bool_or(NOT fits) AS truncated
                INTO v_picked
                FROM (
                    SELECT job.*, lane.tenant, sum(size) OVER turns AS bytes,
                           coalesce(sum(size) OVER turns <= v_bytes_left, true)
                           OR (v_left = p_limit AND row_number() OVER turns = 1) AS fits
                    FROM unnest(v_lanes) WITH ORDINALITY lane (tenant, turn),
                    LATERAL (
                        SELECT oldest.*, row_number() OVER () AS round FROM (
                            SELECT ready.* FROM unnest(v_kinds, v_heads) k (kind, head),
                            LATERAL (
                                SELECT ctid, id, ready_at, token IS NOT NULL AS lapsed,
                                       octet_length(payload) AS size
                                FROM brimful_jobs
                                WHERE pool = p_pool AND kind = k.kind AND label = v_labels[i]
                                  AND tenant = lane.tenant AND ready_at >= k.head
                                  AND wakes_at IS NULL
                                ORDER BY ready_at, id LIMIT v_each FOR UPDATE SKIP LOCKED) ready
                            ORDER BY ready_at, id
                            LIMIT least(v_each, CASE WHEN v_limits_tenants THEN brimful_room(
                                lane.tenant, p_tenants, p_tenant_rooms, p_other_room, v_served) END)
                        ) oldest) job
                    WINDOW turns AS (ORDER BY round, turn ROWS UNBOUNDED PRECEDING)) in_turn;

                v_count := coalesce(cardinality(v_picked.rows), 0);
                IF v_count > 0 THEN
                    RETURN QUERY
                        UPDATE brimful_jobs
                        SET token = p_token, wakes_at = p_lease_end, started = NOT p_defer_start,
                            attempts = attempts + CASE
                                WHEN NOT p_defer_start THEN 1
                                WHEN started AND lapses = 0 AND attempts > 0 THEN -1
                                ELSE 0 END,
                            lapses = lapses + (p_defer_start AND token IS NOT NULL
                                               AND (started OR lapses = 0))::integer
                        WHERE ctid = ANY (v_picked.rows)
                        RETURNING 'claimed'::text, id, NULL::uuid,
                                  attempts + p_defer_start::integer, label, tenant, kind, payload,
                                  coalesce(id = ANY (v_picked.lapsed), false), lapses, ready_at;
                    v_lasts[i] := v_picked.tenants[v_count];
                    RETURN NEXT brimful_say('turn', label => v_labels[i], tenant => v_lasts[i]);
                    v_left := v_left - v_count;
                    v_want := v_want - v_count;
                    v_rooms[i] := v_rooms[i] - v_count;
                    v_bytes_left := v_bytes_left - v_picked.bytes;
                END IF;
                IF v_picked.truncated THEN
                    RETURN NEXT brimful_say('truncated');
                    EXIT rounds;
                END IF;
                IF v_limits_tenants THEN
                    v_served := v_served || v_picked.tenants;
                    v_full := v_full || ARRAY(
                        SELECT tenant FROM unnest(v_lanes) tenant WHERE brimful_room(
                            tenant, p_tenants, p_tenant_rooms, p_other_room, v_served) = 0);
                END IF;

                EXIT WHEN v_want = 0;
                -- Fewer lanes than were asked for are all that there are.
                IF cardinality(v_lanes) < v_want + v_count AND v_picked.unspent IS NULL THEN
                    v_rooms[i] := 0;
                    EXIT;
                END IF;
                v_spent := v_spent
                    || ARRAY(SELECT unnest(v_lanes) EXCEPT SELECT unnest(v_picked.unspent));
            END LOOP;
        END LOOP;
    END LOOP;
END $$;

CREATE FUNCTION public.brimful_count(p_pool bytea, p_pending bigint, p_dead bigint, p_delayed bigint, p_low uuid, p_wakes_at timestamp with time zone, p_kinds bytea[], p_ready_at timestamp with time zone[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE brimful_counts
    SET pending = pending + p_pending, dead = dead + p_dead, delayed = delayed + p_delayed,
        low = least(low, p_low), wakes_at = least(wakes_at, p_wakes_at),
        (kinds, ready_at) = (
            SELECT array_agg(kind), array_agg(floor)
            FROM (SELECT kind, min(floor) AS floor
                  FROM unnest(kinds || p_kinds, ready_at || p_ready_at) u (kind, floor)
                  GROUP BY kind) by_kind)
    WHERE pool = p_pool AND slot = (
        SELECT slot FROM brimful_counts WHERE pool = p_pool LIMIT 1 FOR UPDATE SKIP LOCKED);
    IF NOT FOUND THEN
        INSERT INTO brimful_counts (pool, pending, dead, delayed, low, wakes_at, kinds, ready_at)
        VALUES (p_pool, p_pending, p_dead, p_delayed, p_low, p_wakes_at, p_kinds, p_ready_at);
    END IF;
END $$;

CREATE FUNCTION public.brimful_exchange(p_pool bytea, p_max_jobs bigint, p_lease bigint, p_done_ids uuid[], p_done_tokens bigint[], p_rest_ids uuid[], p_rest_tokens bigint[], p_rest_dues bigint[], p_rest_attempts bigint[], p_rest_reasons bytea[], p_rest_errors bytea[], p_release_ids uuid[], p_release_tokens bigint[], p_start_ids uuid[], p_start_tokens bigint[], p_renew_ids uuid[], p_renew_tokens bigint[], p_new_ids uuid[], p_new_kinds bytea[], p_new_payloads bytea[], p_new_labels bytea[], p_new_tenants bytea[], p_new_keys bytea[], p_new_dues bigint[], p_new_attempts bigint[], p_new_reasons bytea[], p_new_errors bytea[], p_kinds bytea[], p_limit bigint, p_token bigint, p_defer_start boolean, p_max_bytes bigint, p_last_label bytea, p_labels bytea[], p_last_tenants bytea[], p_label_rooms bigint[], p_tenants bytea[], p_tenant_rooms bigint[], p_other_room bigint) RETURNS SETOF public.brimful_answer
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    AS $$
DECLARE
    MICROSECOND constant interval := '1 microsecond';
    v_named uuid[] :=
        p_done_ids || p_rest_ids || p_release_ids || p_start_ids || p_renew_ids || p_new_ids;
    v_now timestamptz;
    v_lease_end timestamptz;
    v_rows tid[];
    v_job record;
    -- What to give to `brimful_count`.
    v_pending bigint := 0;
    v_dead bigint := 0;
    v_delayed bigint := 0;
    v_wakes_at timestamptz;
    v_kinds bytea[];
    v_ready_at timestamptz[];
    -- For each new job, the key that it would hold, and the other job that holds it.
    v_keys bytea[];
    v_holders uuid[];
    v_room bigint;
    v_first_refused uuid;
BEGIN
    IF cardinality(array_remove(p_new_keys, NULL)) > 0 THEN
        v_keys := ARRAY(
            SELECT CASE WHEN due IS NOT NULL THEN brimful_key(p_pool, kind, tenant, key) END
            FROM unnest(p_new_kinds, p_new_tenants, p_new_keys, p_new_dues)
                 u (kind, tenant, key, due));
        PERFORM brimful_lock_keys(v_keys);
    END IF;
    -- Inserts alone, with no keys, meet their rows in order of id without this.
    IF cardinality(v_named) > cardinality(p_new_ids) OR v_keys IS NOT NULL THEN
        SELECT array_agg(job.ctid) FILTER (WHERE job.token = named.token) INTO v_rows
        FROM (SELECT * FROM unnest(v_named, p_done_tokens) u (id, token) ORDER BY id) named,
        LATERAL (SELECT ctid, token FROM brimful_jobs
                 WHERE pool = p_pool AND id = named.id FOR UPDATE) job;
    END IF;
    v_now := clock_timestamp();
    v_lease_end := v_now + p_lease * MICROSECOND;

    -- Settle.
    IF v_rows IS NOT NULL THEN
        DELETE FROM brimful_jobs WHERE ctid = ANY (v_rows);
        v_pending := -cardinality(v_rows);
    END IF;
    FOR i IN 1..cardinality(p_rest_ids) LOOP
        UPDATE brimful_jobs
        SET token = NULL, started = false, attempts = p_rest_attempts[i],
            ready_at = v_now + p_rest_dues[i] * MICROSECOND,
            wakes_at = v_now + nullif(p_rest_dues[i], 0) * MICROSECOND,
            held_key = CASE WHEN p_rest_dues[i] IS NOT NULL THEN held_key END,
            reason = p_rest_reasons[i], error = coalesce(p_rest_errors[i], error)
        WHERE pool = p_pool AND id = p_rest_ids[i] AND token = p_rest_tokens[i]
        RETURNING kind, ready_at, wakes_at INTO v_job;
        CONTINUE WHEN NOT FOUND;
        IF v_job.ready_at IS NULL THEN
            v_pending := v_pending - 1;
            v_dead := v_dead + 1;
        ELSIF v_job.wakes_at IS NULL THEN
            v_kinds := array_append(v_kinds, v_job.kind);
            v_ready_at := array_append(v_ready_at, v_job.ready_at);
        ELSE
            v_delayed := v_delayed + 1;
            v_wakes_at := least(v_wakes_at, v_job.wakes_at);
        END IF;
    END LOOP;

    -- Release.
    FOR i IN 1..cardinality(p_release_ids) LOOP
        UPDATE brimful_jobs
        SET token = NULL, wakes_at = NULL, started = false,
            attempts = greatest(attempts - started::integer, 0)
        WHERE pool = p_pool AND id = p_release_ids[i] AND token = p_release_tokens[i]
        RETURNING kind, ready_at INTO v_job;
        CONTINUE WHEN NOT FOUND;
        v_kinds := array_append(v_kinds, v_job.kind);
        v_ready_at := array_append(v_ready_at, v_job.ready_at);
    END LOOP;

    -- Start.
    FOR i IN 1..cardinality(p_start_ids) LOOP
        UPDATE brimful_jobs SET started = true, attempts = attempts + (NOT started)::integer
        WHERE pool = p_pool AND id = p_start_ids[i] AND token = p_start_tokens[i];
        CONTINUE WHEN FOUND;
        RETURN NEXT brimful_say('lost', p_start_ids[i], number => p_start_tokens[i]);
    END LOOP;

    -- Renew.
    FOR i IN 1..cardinality(p_renew_ids) LOOP
        UPDATE brimful_jobs SET wakes_at = v_lease_end
        WHERE pool = p_pool AND id = p_renew_ids[i] AND token = p_renew_tokens[i];
        CONTINUE WHEN FOUND;
        RETURN NEXT brimful_say('lost', p_renew_ids[i], number => p_renew_tokens[i]);
    END LOOP;

    -- Insert.
    IF cardinality(p_new_ids) > 0 THEN
        IF v_keys IS NOT NULL THEN
            v_holders := ARRAY(
                SELECT CASE WHEN key IS NOT NULL THEN nullif(coalesce(
                           (SELECT id FROM brimful_jobs WHERE held_key = new.key),
                           first_value(id) OVER (PARTITION BY key ORDER BY id)), id) END
                FROM (SELECT id, CASE WHEN (SELECT true FROM brimful_jobs
                                            WHERE pool = p_pool AND id = u.id) IS NULL
                                      THEN key END AS key
                      FROM unnest(p_new_ids, v_keys) u (id, key) OFFSET 0) new
                ORDER BY id);
        END IF;
        IF p_max_jobs IS NOT NULL THEN
            SELECT p_max_jobs - coalesce(sum(pending + dead), 0) - v_pending - v_dead INTO v_room
            FROM brimful_counts WHERE pool = p_pool;
        END IF;
        IF v_keys IS NOT NULL OR v_room < cardinality(p_new_ids) THEN
            FOR v_job IN
                SELECT * FROM unnest(p_new_ids, v_holders) u (id, holder)
                WHERE (SELECT true FROM brimful_jobs WHERE pool = p_pool AND id = u.id) IS NULL
            LOOP
                -- A job whose key would be held by a refused job of this batch is refused too.
                IF v_job.holder IS NOT NULL AND (
                    v_first_refused IS NULL OR v_job.holder < v_first_refused
                    OR (SELECT true FROM brimful_jobs WHERE pool = p_pool AND id = v_job.holder))
                THEN
                    RETURN NEXT brimful_say('duplicate', v_job.id, v_job.holder);
                ELSIF v_room <= 0 THEN
                    v_first_refused := coalesce(v_first_refused, v_job.id);
                    RETURN NEXT brimful_say('refused', v_job.id);
                ELSE
                    v_room := v_room - 1;
                END IF;
            END LOOP;
        END IF;
        WITH added AS (
            INSERT INTO brimful_jobs (pool, id, kind, payload, label, tenant, unique_key, held_key,
                                      ready_at, wakes_at, attempts, reason, error, stored)
            SELECT p_pool, id, kind, payload, label, tenant, unique_key, held_key,
                   v_now + due * MICROSECOND, v_now + nullif(due, 0) * MICROSECOND,
                   attempts, reason, error, v_now
            FROM unnest(p_new_ids, p_new_kinds, p_new_payloads, p_new_labels, p_new_tenants,
                        p_new_keys, v_keys, v_holders,
                        p_new_dues, p_new_attempts, p_new_reasons, p_new_errors)
                 u (id, kind, payload, label, tenant, unique_key, held_key, holder,
                    due, attempts, reason, error)
            WHERE holder IS NULL AND (v_first_refused IS NULL OR id < v_first_refused)
            ON CONFLICT (pool, id) DO NOTHING
            RETURNING kind, ready_at, wakes_at)
        SELECT v_pending + count(ready_at), v_dead + count(*) - count(ready_at),
               v_delayed + count(wakes_at), least(v_wakes_at, min(wakes_at)),
               v_kinds || array_agg(kind) FILTER (WHERE ready_at = v_now),
               v_ready_at || array_agg(ready_at) FILTER (WHERE ready_at = v_now)
        INTO v_pending, v_dead, v_delayed, v_wakes_at, v_kinds, v_ready_at FROM added;
    END IF;

    -- A batch with inserts always writes, even if it adds nothing. Its commit then waits for the
    -- standbys, which may not yet have the job that it found.
    IF cardinality(v_named) > 0 THEN
        PERFORM brimful_count(p_pool, v_pending, v_dead, v_delayed, p_new_ids[1],
                              least(v_wakes_at, v_lease_end), v_kinds, v_ready_at);
    END IF;

    -- Claim.
    IF p_limit IS NOT NULL THEN
        PERFORM brimful_wake(p_pool, v_now, p_limit);
        RETURN QUERY SELECT * FROM brimful_claim(
            p_pool, v_lease_end, p_kinds, p_limit, p_token, p_defer_start, p_max_bytes,
            p_last_label, p_labels, p_last_tenants, p_label_rooms,
            p_tenants, p_tenant_rooms, p_other_room);
        IF FOUND AND cardinality(v_named) = 0 THEN
            PERFORM brimful_count(p_pool, 0, 0, 0, NULL, v_lease_end, NULL, NULL);
        END IF;
    END IF;
END $$;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE public.brimful_counts (
    pool bytea NOT NULL,
    slot bigint DEFAULT txid_current() NOT NULL,
    pending bigint NOT NULL,
    dead bigint NOT NULL,
    low uuid,
    delayed bigint DEFAULT 0 NOT NULL,
    wakes_at timestamp with time zone,
    kinds bytea[],
    ready_at timestamp with time zone[]
)
WITH (vacuum_truncate=off);

CREATE FUNCTION public.brimful_fold(p_pool bytea, p_rows public.brimful_counts[], OUT o_sum public.brimful_counts) RETURNS public.brimful_counts
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    SELECT p_pool, min(slot), coalesce(sum(pending), 0), coalesce(sum(dead), 0),
           (array_agg(low ORDER BY low))[1], coalesce(sum(delayed), 0), min(wakes_at), NULL, NULL
    INTO o_sum FROM unnest(p_rows);
    o_sum.low := (SELECT id FROM brimful_jobs
                  WHERE pool = p_pool AND ready_at IS NOT NULL AND id >= o_sum.low
                  ORDER BY id LIMIT 1);
    o_sum.wakes_at := (SELECT wakes_at FROM brimful_jobs
                       WHERE pool = p_pool AND wakes_at >= o_sum.wakes_at
                       ORDER BY wakes_at LIMIT 1);
    SELECT array_agg(kind ORDER BY kind), array_agg(head ORDER BY kind)
    INTO o_sum.kinds, o_sum.ready_at FROM brimful_heads(p_pool, p_rows);
END $$;

CREATE FUNCTION public.brimful_gauge(p_pool bytea, OUT o_pending bigint, OUT o_dead bigint, OUT o_stored timestamp with time zone, OUT o_delayed bigint, OUT o_ready_at timestamp with time zone) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    AS $$
DECLARE
    v_rows brimful_counts[];
    v_sum brimful_counts;
BEGIN
    PERFORM brimful_wake(p_pool, clock_timestamp(), 0);
    v_rows := ARRAY(SELECT c FROM brimful_counts c WHERE pool = p_pool);
    v_sum := brimful_fold(p_pool, v_rows);
    o_pending := v_sum.pending;
    o_dead := v_sum.dead;
    o_delayed := v_sum.delayed;
    o_stored := (SELECT stored FROM brimful_jobs WHERE pool = p_pool AND id = v_sum.low);
    o_ready_at := (SELECT min(head) FROM unnest(v_sum.ready_at) head);
    IF cardinality(v_rows) = 0 OR v_rows = ARRAY[v_sum] THEN
        RETURN;
    END IF;

    -- Fold the rows that nobody holds into one. Whoever wrote them has committed, so the next
    -- statement sees every job that their floors stand for.
    WITH freed AS (
        DELETE FROM brimful_counts c WHERE pool = p_pool AND slot = ANY (ARRAY(
            SELECT slot FROM brimful_counts WHERE pool = p_pool FOR UPDATE SKIP LOCKED))
        RETURNING c)
    SELECT array_agg(c) INTO v_rows FROM freed;
    IF v_rows IS NOT NULL THEN
        INSERT INTO brimful_counts SELECT * FROM brimful_fold(p_pool, v_rows);
    END IF;
END $$;

CREATE FUNCTION public.brimful_heads(p_pool bytea, p_rows public.brimful_counts[]) RETURNS TABLE(kind bytea, head timestamp with time zone)
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN QUERY SELECT floors.kind, job.ready_at
    FROM (SELECT u.kind, min(u.floor) AS floor
          FROM unnest(p_rows) counts, unnest(counts.kinds, counts.ready_at) u (kind, floor)
          GROUP BY u.kind) floors,
    LATERAL (SELECT ready_at FROM brimful_jobs j
             WHERE j.pool = p_pool AND j.kind = floors.kind AND j.ready_at >= floors.floor
               AND j.wakes_at IS NULL AND j.lapses >= 0
             ORDER BY j.ready_at LIMIT 1) job;
END $$;

CREATE FUNCTION public.brimful_is_leased(token bigint, wakes_at timestamp with time zone) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT token IS NOT NULL AND coalesce(wakes_at > statement_timestamp(), false)
$$;

CREATE FUNCTION public.brimful_key(pool bytea, kind bytea, tenant bytea, unique_key bytea) RETURNS bytea
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT sha256(sha256(pool) || sha256(kind) || sha256(tenant) || unique_key)
$$;

CREATE FUNCTION public.brimful_lock_keys(p_keys bytea[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1651665261, bucket)
    FROM (SELECT DISTINCT get_byte(key, 0) AS bucket FROM unnest(p_keys) key
          WHERE key IS NOT NULL ORDER BY bucket) buckets;
END $$;

CREATE FUNCTION public.brimful_mend(p_pool bytea, p_ids uuid[], p_delete boolean) RETURNS bigint
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_jobs record;
BEGIN
    IF NOT p_delete THEN
        PERFORM brimful_lock_keys(ARRAY(
            SELECT (SELECT brimful_key(pool, kind, tenant, unique_key) FROM brimful_jobs
                    WHERE pool = p_pool AND id = u.id)
            FROM unnest(p_ids) u (id)));
    END IF;

    -- `key` is the one that a retry would take back. It goes to the first job that wants it.
    SELECT array_agg(ctid) AS rows, count(ready_at) AS pending, count(*) - count(ready_at) AS dead,
           count(wakes_at) FILTER (WHERE token IS NULL) AS delayed,
           (array_agg(id ORDER BY id))[1] AS low, array_agg(DISTINCT kind) AS kinds
    INTO v_jobs
    FROM (SELECT job.*, row_number() OVER (PARTITION BY job.key ORDER BY job.id) AS turn
          FROM (SELECT DISTINCT id FROM unnest(p_ids) u (id) ORDER BY id) named,
          LATERAL (SELECT ctid, id, kind, ready_at, wakes_at, token,
                          CASE WHEN ready_at IS NULL AND NOT p_delete
                               THEN brimful_key(pool, kind, tenant, unique_key) END AS key
                   FROM brimful_jobs
                   WHERE pool = p_pool AND id = named.id AND NOT brimful_is_leased(token, wakes_at)
                   FOR UPDATE) job) locked
    WHERE key IS NULL
       OR turn = 1 AND (SELECT true FROM brimful_jobs WHERE held_key = locked.key) IS NULL;

    IF v_jobs.rows IS NULL THEN
        RETURN 0;
    ELSIF p_delete THEN
        DELETE FROM brimful_jobs WHERE ctid = ANY (v_jobs.rows);
        PERFORM brimful_count(p_pool, -v_jobs.pending, -v_jobs.dead, -v_jobs.delayed,
                              NULL, NULL, NULL, NULL);
    ELSE
        UPDATE brimful_jobs
        SET ready_at = v_now, wakes_at = NULL, token = NULL, started = false, attempts = 0,
            lapses = 0, held_key = brimful_key(pool, kind, tenant, unique_key)
        WHERE ctid = ANY (v_jobs.rows);
        PERFORM brimful_count(p_pool, v_jobs.dead, -v_jobs.dead, -v_jobs.delayed, v_jobs.low, NULL,
                              v_jobs.kinds, array_fill(v_now, ARRAY[cardinality(v_jobs.kinds)]));
    END IF;
    RETURN v_jobs.pending + v_jobs.dead;
END $$;

CREATE FUNCTION public.brimful_next_labels(p_pool bytea, p_kinds bytea[], p_last bytea) RETURNS bytea[]
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE walk (kind, label, is_lane) AS (
            SELECT unnest(p_kinds), decode('ff', 'hex'), false
            UNION ALL
            SELECT walk.kind, job.label, true FROM walk,
            LATERAL (SELECT label FROM brimful_jobs
                     WHERE pool = p_pool AND kind = walk.kind AND label < walk.label
                       AND ready_at IS NOT NULL AND wakes_at IS NULL
                     ORDER BY label DESC LIMIT 1) job)
        SELECT label FROM walk WHERE is_lane GROUP BY label ORDER BY label >= p_last, label DESC);
END $$;

CREATE FUNCTION public.brimful_next_tenants(p_pool bytea, p_kinds bytea[], p_label bytea, p_last bytea, p_skip bytea[], p_limit bigint) RETURNS bytea[]
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE walk (tenant, is_lane, wrapped) AS (
            SELECT p_last, false, false
            UNION ALL
            SELECT coalesce(next.tenant, decode('ff', 'hex')), next.tenant IS NOT NULL,
                   walk.wrapped OR next.tenant IS NULL
            FROM walk LEFT JOIN LATERAL (
                SELECT job.tenant FROM unnest(p_kinds) k (kind),
                LATERAL (SELECT tenant FROM brimful_jobs
                         WHERE pool = p_pool AND kind = k.kind AND label = p_label
                           AND tenant < walk.tenant AND ready_at IS NOT NULL AND wakes_at IS NULL
                         ORDER BY tenant DESC LIMIT 1) job
                ORDER BY job.tenant DESC LIMIT 1) next ON true
            WHERE NOT walk.wrapped OR next.tenant >= p_last)
        SELECT tenant FROM walk WHERE is_lane AND tenant <> ALL (p_skip) LIMIT p_limit);
END $$;

CREATE FUNCTION public.brimful_page(p_pool bytea, p_kind bytea, p_state text, p_after uuid, p_limit bigint) RETURNS tid[]
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    AS $$
BEGIN
    RETURN ARRAY(
        SELECT ctid FROM brimful_jobs
        WHERE pool = p_pool AND id >= coalesce(p_after, '00000000-0000-0000-0000-000000000000')
          AND id IS DISTINCT FROM p_after AND (p_kind IS NULL OR kind = p_kind)
          AND (p_state IS NULL OR brimful_state(ready_at, wakes_at, token, started) = p_state)
        ORDER BY id LIMIT p_limit);
END $$;

CREATE FUNCTION public.brimful_room(tenant bytea, tenants bytea[], rooms bigint[], other_room bigint, served bytea[]) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE WHEN tenant <> '' THEN coalesce(rooms[array_position(tenants, tenant)], other_room)
                                       - cardinality(array_positions(served, tenant)) END
$$;

CREATE FUNCTION public.brimful_say(what text, id uuid DEFAULT NULL::uuid, holder uuid DEFAULT NULL::uuid, number bigint DEFAULT NULL::bigint, label bytea DEFAULT NULL::bytea, tenant bytea DEFAULT NULL::bytea) RETURNS public.brimful_answer
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT ROW(what, id, holder, number, label, tenant, NULL, NULL, NULL, NULL, NULL)::brimful_answer
$$;

CREATE FUNCTION public.brimful_state(ready_at timestamp with time zone, wakes_at timestamp with time zone, token bigint, started boolean) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE WHEN ready_at IS NULL THEN 'dead'
                WHEN wakes_at IS NULL OR wakes_at <= statement_timestamp() THEN 'ready'
                WHEN token IS NULL THEN 'delayed'
                WHEN started THEN 'running'
                ELSE 'ready' END
$$;

CREATE FUNCTION public.brimful_wake(p_pool bytea, p_now timestamp with time zone, p_limit bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_rows tid[] := ARRAY(
        SELECT ctid FROM brimful_jobs
        WHERE pool = p_pool AND wakes_at <= p_now
          AND wakes_at >= (SELECT min(wakes_at) FROM brimful_counts WHERE pool = p_pool)
        ORDER BY wakes_at LIMIT greatest(p_limit, 1000) FOR UPDATE SKIP LOCKED);
    v_woken record;
BEGIN
    IF cardinality(v_rows) > 0 THEN
        WITH woken AS (
            UPDATE brimful_jobs SET wakes_at = NULL WHERE ctid = ANY (v_rows)
            RETURNING kind, ready_at, token)
        SELECT count(*) - count(token) AS delayed, array_agg(kind) AS kinds,
               array_agg(ready_at) AS ready_at
        INTO v_woken FROM woken;
        PERFORM brimful_count(p_pool, 0, 0, -v_woken.delayed, NULL, NULL,
                              v_woken.kinds, v_woken.ready_at);
    END IF;
END $$;

CREATE TABLE public.brimful_jobs (
    id uuid NOT NULL,
    ready_at timestamp with time zone,
    token bigint,
    attempts bigint NOT NULL,
    stored timestamp with time zone NOT NULL,
    pool bytea NOT NULL,
    kind bytea NOT NULL,
    reason bytea NOT NULL,
    error bytea,
    payload bytea NOT NULL,
    wakes_at timestamp with time zone,
    lapses integer DEFAULT 0 NOT NULL,
    started boolean DEFAULT false NOT NULL,
    label bytea DEFAULT ''::bytea NOT NULL,
    tenant bytea DEFAULT ''::bytea NOT NULL,
    unique_key bytea,
    held_key bytea
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='50000', vacuum_index_cleanup='on', vacuum_truncate=off);

CREATE TABLE public.brimful_schema (
    version integer NOT NULL
);

INSERT INTO public.brimful_counts VALUES ('orders', 1, 4, 1, '00000000-0000-0000-0000-000000000000', 1, '2024-01-01 00:00:30+00', '{receipt}', '{"2024-01-01 00:00:00+00"}');
INSERT INTO public.brimful_counts VALUES ('mail', 1, 2, 0, '00000000-0000-0000-0000-000000000000', 0, NULL, '{receipt}', '{"2024-01-02 00:00:00+00"}');

INSERT INTO public.brimful_jobs VALUES ('00000000-0000-0000-0000-000000000003', '2024-01-02 00:00:00+00', NULL, 0, '2024-01-02 00:00:00+00', 'orders', 'receipt', 'overflow', NULL, '{"order":3}', NULL, 0, false, '', '', NULL, NULL);
INSERT INTO public.brimful_jobs VALUES ('00000000-0000-0000-0000-000000000005', NULL, NULL, 20, '2024-01-02 00:00:00+00', 'orders', 'receipt', 'failed', 'no paper', '{"order":5}', NULL, 0, false, '', '', NULL, NULL);
INSERT INTO public.brimful_jobs VALUES ('00000000-0000-0000-0000-000000000006', '2024-01-02 00:00:00+00', NULL, 0, '2024-01-02 00:00:00+00', 'mail', 'receipt', 'overflow', NULL, '{"order":6}', NULL, 0, false, '', '', NULL, NULL);
INSERT INTO public.brimful_jobs VALUES ('00000000-0000-0000-0000-000000000001', '2024-01-01 00:00:00+00', 7, 1, '2024-01-01 00:00:00+00', 'orders', 'receipt', 'overflow', NULL, '{"order":1}', '3000-01-01 00:00:00+00', 0, true, '', '', NULL, NULL);
INSERT INTO public.brimful_jobs VALUES ('00000000-0000-0000-0000-000000000002', '2024-01-01 00:00:00+00', 8, 1, '2024-01-01 00:00:00+00', 'orders', 'receipt', 'overflow', NULL, '{"order":2}', '2024-01-01 00:00:30+00', 0, true, '', '', NULL, NULL);
INSERT INTO public.brimful_jobs VALUES ('00000000-0000-0000-0000-000000000004', '3000-01-01 00:00:00+00', NULL, 2, '2024-01-02 00:00:00+00', 'orders', 'receipt', 'failed', 'no paper', '{"order":4}', '3000-01-01 00:00:00+00', 0, false, '', '', NULL, NULL);
INSERT INTO public.brimful_jobs VALUES ('00000000-0000-0000-0000-000000000007', '2024-01-03 00:00:00+00', NULL, 1, '2024-01-03 00:00:00+00', 'mail', 'receipt', 'overflow', NULL, '{"order":7}', NULL, 2, false, 'bulk', 'acme', 'order 7', '<\307\032\030\332\247N\333\265\014\322\303\371\211\333\263\325\346\204o\204l\030*\334\342\255\235\0007A"');

INSERT INTO public.brimful_schema VALUES (2);

ALTER TABLE ONLY public.brimful_counts
    ADD CONSTRAINT brimful_counts_pkey PRIMARY KEY (pool, slot);

ALTER TABLE ONLY public.brimful_jobs
    ADD CONSTRAINT brimful_jobs_pkey PRIMARY KEY (pool, id);

ALTER TABLE ONLY public.brimful_schema
    ADD CONSTRAINT brimful_schema_pkey PRIMARY KEY (version);

CREATE INDEX brimful_jobs_asleep ON public.brimful_jobs USING btree (pool, wakes_at) WHERE (wakes_at IS NOT NULL);

CREATE UNIQUE INDEX brimful_jobs_keys ON public.brimful_jobs USING btree (held_key) WHERE (held_key IS NOT NULL);

CREATE INDEX brimful_jobs_lanes ON public.brimful_jobs USING btree (pool, kind, label, tenant, ready_at, id) WHERE ((ready_at IS NOT NULL) AND (wakes_at IS NULL));

CREATE INDEX brimful_jobs_pending ON public.brimful_jobs USING btree (pool, id) WHERE (ready_at IS NOT NULL);

CREATE INDEX brimful_jobs_ready ON public.brimful_jobs USING btree (pool, kind, ready_at) WHERE ((ready_at IS NOT NULL) AND (wakes_at IS NULL) AND (lapses >= 0));
