-- One exchange. The arrays of a group are the columns of one list; spans are in microseconds.
--
-- Plans: a function keeps its plans in the server, which works behind a pooler. A queue's
-- statistics are always stale, so each statement is written to have one plan under the settings
-- below: an index probe for each id, the head of an index range, or a fetch of locked rows by ctid.
-- The functions that this one calls inherit the settings.
--
-- Locks: keys are locked first, and then every job that the batch names, in order of id. New jobs
-- are added in that order. Waking, claiming and counting skip what is locked. So instances do not
-- deadlock.
CREATE FUNCTION brimful_exchange(
    p_pool bytea, p_max_jobs bigint, p_lease bigint,
    -- Jobs that succeeded.
    p_done_ids uuid[], p_done_tokens bigint[],
    -- Jobs that did not.
    p_rest_ids uuid[], p_rest_tokens bigint[],
    p_rest_dues bigint[], p_rest_attempts bigint[], p_rest_reasons bytea[], p_rest_errors bytea[],
    -- Claims to give back, to mark as started, and to extend.
    p_release_ids uuid[], p_release_tokens bigint[],
    p_start_ids uuid[], p_start_tokens bigint[],
    p_renew_ids uuid[], p_renew_tokens bigint[],
    -- Jobs to add, in order of id.
    p_new_ids uuid[], p_new_kinds bytea[], p_new_payloads bytea[],
    p_new_labels bytea[], p_new_tenants bytea[], p_new_keys bytea[],
    p_new_dues bigint[], p_new_attempts bigint[], p_new_reasons bytea[], p_new_errors bytea[],
    -- What to claim.
    p_kinds bytea[], p_limit bigint, p_token bigint, p_defer_start boolean, p_max_bytes bigint,
    -- The label that had the last turn, and for some labels the tenant that had theirs, or a limit.
    p_last_label bytea, p_labels bytea[], p_last_tenants bytea[], p_label_rooms bigint[],
    -- Limits for tenants.
    p_tenants bytea[], p_tenant_rooms bigint[], p_other_room bigint
) RETURNS SETOF brimful_answer LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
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
