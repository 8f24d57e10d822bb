CREATE FUNCTION brimful_state(due timestamptz, token bigint) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN due IS NULL THEN 'dead'
                WHEN due <= statement_timestamp() THEN 'ready'
                WHEN token IS NULL THEN 'delayed'
                ELSE 'running' END
$$;

-- Deletes or retries those of the jobs that are not running. It locks in order of id, as an
-- exchange does.
CREATE FUNCTION brimful_mend(p_pool bytea, p_ids uuid[], p_delete boolean)
RETURNS bigint LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off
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
