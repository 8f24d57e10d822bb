-- The tables of a new store. Text from users is kept as UTF-8 in bytea: text cannot hold NUL, and
-- follows the database's encoding and collation.

CREATE TABLE brimful_schema (version integer PRIMARY KEY);
INSERT INTO brimful_schema VALUES (2);

-- A job that is not dead is either *ready* to be claimed, or *asleep* until `wakes_at`.
CREATE TABLE brimful_jobs (
    id         uuid NOT NULL,
    ready_at   timestamptz,  -- its place in the order, which a claim keeps; null if it is dead
    token      bigint,
    attempts   bigint NOT NULL,
    stored     timestamptz NOT NULL,
    pool       bytea NOT NULL,
    kind       bytea NOT NULL,
    reason     bytea NOT NULL,
    error      bytea,
    payload    bytea NOT NULL,
    wakes_at   timestamptz,  -- the end of its delay or of its lease; null if it is ready or dead
    lapses     integer NOT NULL DEFAULT 0,
    started    boolean NOT NULL DEFAULT false,
    label      bytea NOT NULL DEFAULT '',  -- empty if it has none
    tenant     bytea NOT NULL DEFAULT '',  -- empty if it has none
    unique_key bytea,
    held_key   bytea,  -- `brimful_key` of its unique key; null if it is dead
    PRIMARY KEY (pool, id)
) WITH (
    -- Vacuum follows the traffic, however long the backlog, and never locks the table to shrink it.
    autovacuum_vacuum_scale_factor = 0,
    autovacuum_vacuum_threshold = 50000,
    vacuum_index_cleanup = on,
    vacuum_truncate = off
);

-- A pool's counts are the sums of its rows here. A writer takes any row that is not locked, or adds
-- one, so none waits for another.
--
-- The other columns are *floors*, which counts.sql explains.
CREATE TABLE brimful_counts (
    pool     bytea NOT NULL,
    slot     bigint NOT NULL DEFAULT txid_current(),
    pending  bigint NOT NULL,
    dead     bigint NOT NULL,
    low      uuid,  -- the floor of pending jobs' ids
    delayed  bigint NOT NULL DEFAULT 0,
    wakes_at timestamptz,  -- the floor of sleeping jobs' `wakes_at`
    kinds    bytea[],
    ready_at timestamptz[],  -- for each of `kinds`, the floor of ready jobs' `ready_at`
    PRIMARY KEY (pool, slot)
) WITH (vacuum_truncate = off);

-- Default privileges may have just granted the tables, and so the payloads, to other roles.
FOR v_command IN
    SELECT DISTINCT format('REVOKE ALL ON %s FROM %s', c.oid::regclass,
                           CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END)
    FROM pg_class c, aclexplode(c.relacl) acl
    WHERE c.oid IN ('brimful_schema'::regclass, 'brimful_jobs'::regclass, 'brimful_counts'::regclass)
      AND acl.grantee <> c.relowner
LOOP
    EXECUTE v_command;
END LOOP;
