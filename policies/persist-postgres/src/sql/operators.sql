CREATE FUNCTION brimful_is_leased(token bigint, wakes_at timestamptz)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT token IS NOT NULL AND coalesce(wakes_at > statement_timestamp(), false)
$$;

CREATE FUNCTION brimful_state(
    ready_at timestamptz, wakes_at timestamptz, token bigint, started boolean
) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN ready_at IS NULL THEN 'dead'
                WHEN wakes_at IS NULL OR wakes_at <= statement_timestamp() THEN 'ready'
                WHEN token IS NULL THEN 'delayed'
                WHEN started THEN 'running'
                ELSE 'ready' END
$$;

-- The rows of one page of a listing. Left to its statistics, the planner may sort every job for
-- each page.
CREATE FUNCTION brimful_page(p_pool bytea, p_kind bytea, p_state text, p_after uuid, p_limit bigint)
RETURNS tid[] LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
AS $$
BEGIN
    RETURN ARRAY(
        SELECT ctid FROM brimful_jobs
        WHERE pool = p_pool AND id >= coalesce(p_after, '00000000-0000-0000-0000-000000000000')
          AND id IS DISTINCT FROM p_after AND (p_kind IS NULL OR kind = p_kind)
          AND (p_state IS NULL OR brimful_state(ready_at, wakes_at, token, started) = p_state)
        ORDER BY id LIMIT p_limit);
END $$;

-- Deletes or retries those of the jobs that have no lease. It locks keys and then jobs, in order of
-- id, as an exchange does.
CREATE FUNCTION brimful_mend(p_pool bytea, p_ids uuid[], p_delete boolean)
RETURNS bigint LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off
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
