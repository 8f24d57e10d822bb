-- One exchange. The arrays of a group are the columns of one list; spans are in microseconds.
--
-- Plans: a function keeps its plans in the server, which works behind a pooler. A queue's
-- statistics are always stale, so each statement is written to have one plan under the settings
-- below: an index probe for each id, the head of an index range, or a fetch of locked rows by ctid.
--
-- Locks: every job that the batch names is locked first, in order of id, and new jobs are added in
-- that order. Claiming and counting skip what is locked. So instances do not deadlock.
CREATE FUNCTION brimful_exchange(
    p_pool bytea, p_max_jobs bigint, p_lease bigint,
    -- Jobs that succeeded.
    p_done_ids uuid[], p_done_tokens bigint[],
    -- Jobs that did not.
    p_rest_ids uuid[], p_rest_tokens bigint[],
    p_rest_dues bigint[], p_rest_attempts bigint[], p_rest_reasons bytea[], p_rest_errors bytea[],
    -- Claims to extend.
    p_renew_ids uuid[], p_renew_tokens bigint[],
    -- Jobs to add, in order of id.
    p_new_ids uuid[], p_new_kinds bytea[], p_new_payloads bytea[],
    p_new_dues bigint[], p_new_attempts bigint[], p_new_reasons bytea[], p_new_errors bytea[],
    -- Kinds to claim, each with the due time at which to start looking, or null.
    p_kinds bytea[], p_floors timestamptz[], p_limit bigint, p_token bigint
) RETURNS TABLE (
    -- 'lost' has an id and, as its number, a token. 'refused' has an id. 'floor' has a kind and a
    -- floor. 'claimed' has the rest, with its attempts as its number.
    o_what text, o_id uuid, o_number bigint, o_kind bytea, o_payload bytea, o_lapsed boolean,
    o_floor timestamptz
) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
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
