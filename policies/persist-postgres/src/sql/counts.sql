-- Counts and floors.
--
-- Finished jobs stay in an index until it is vacuumed, millions of them at its head. So a search
-- starts at a *floor*: a value that no live entry is below. Whoever adds entries lowers a floor in
-- the same transaction, and `brimful_gauge` raises the floors to the first entries that are left.

-- Adds to the counts and lowers the floors. A kind may be named more than once.
CREATE FUNCTION brimful_count(
    p_pool bytea, p_pending bigint, p_dead bigint, p_delayed bigint,
    p_low uuid, p_wakes_at timestamptz, p_kinds bytea[], p_ready_at timestamptz[]
) RETURNS void LANGUAGE plpgsql AS $$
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

-- The kinds that have a ready job, each with the `ready_at` of its first, locked or not.
CREATE FUNCTION brimful_heads(p_pool bytea, p_rows brimful_counts[])
RETURNS TABLE (kind bytea, head timestamptz) LANGUAGE plpgsql STABLE AS $$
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

-- One row that stands for all of these, with each floor as high as it can be.
CREATE FUNCTION brimful_fold(p_pool bytea, p_rows brimful_counts[], OUT o_sum brimful_counts)
LANGUAGE plpgsql STABLE AS $$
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

-- Makes ready some of the jobs whose delay or lease has ended. One whose lease ended keeps its token.
CREATE FUNCTION brimful_wake(p_pool bytea, p_now timestamptz, p_limit bigint)
RETURNS void LANGUAGE plpgsql AS $$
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

CREATE FUNCTION brimful_gauge(
    p_pool bytea, OUT o_pending bigint, OUT o_dead bigint, OUT o_stored timestamptz,
    OUT o_delayed bigint, OUT o_ready_at timestamptz
) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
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
