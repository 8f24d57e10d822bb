-- Claiming, in turns.
--
-- Labels and tenants take their turns in descending order. A search that goes backwards meets the
-- newest job of a lane first, and so does not cross the finished ones at the lane's head.
--
-- Whole rounds are taken at once: each of m labels gets an m-th of what is left of the claim, and
-- each of its tenants likewise. What a short lane leaves over goes round again.

-- The lanes that follow `p_last` in one label's circle, up to `p_limit` of them, but for those of
-- the tenants in `p_skip`. No text starts with the byte ff, so that stands for the top of the circle.
CREATE FUNCTION brimful_next_tenants(
    p_pool bytea, p_kinds bytea[], p_label bytea, p_last bytea, p_skip bytea[], p_limit bigint
) RETURNS bytea[] LANGUAGE plpgsql STABLE AS $$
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

-- Every label that has a ready job, starting after `p_last`.
CREATE FUNCTION brimful_next_labels(p_pool bytea, p_kinds bytea[], p_last bytea)
RETURNS bytea[] LANGUAGE plpgsql STABLE AS $$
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

-- The caller lowers the floor of `wakes_at` to `p_lease_end`.
CREATE FUNCTION brimful_claim(
    p_pool bytea, p_lease_end timestamptz,
    p_kinds bytea[], p_limit bigint, p_token bigint, p_defer_start boolean, p_max_bytes bigint,
    p_last_label bytea, p_labels bytea[], p_last_tenants bytea[], p_label_rooms bigint[],
    p_tenants bytea[], p_tenant_rooms bigint[], p_other_room bigint
) RETURNS SETOF brimful_answer LANGUAGE plpgsql AS $$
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

-- How many more jobs a tenant may have in this claim, or null if there is no limit.
CREATE FUNCTION brimful_room(
    tenant bytea, tenants bytea[], rooms bigint[], other_room bigint, served bytea[]
) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN tenant <> '' THEN coalesce(rooms[array_position(tenants, tenant)], other_room)
                                       - cardinality(array_positions(served, tenant)) END
$$;
