CREATE FUNCTION brimful_count(p_pool bytea, p_pending bigint, p_dead bigint, p_low uuid)
RETURNS void LANGUAGE plpgsql AS $$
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

-- Finished jobs stay in an index until it is vacuumed, millions of them at its head. So the search
-- for the first pending job starts at `low`, and moves `low` up to what it finds.
CREATE FUNCTION brimful_gauge(
    p_pool bytea, OUT o_pending bigint, OUT o_dead bigint, OUT o_stored timestamptz
) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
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
