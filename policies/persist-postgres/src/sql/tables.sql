-- Text from users is kept as UTF-8 in bytea: text cannot hold NUL, and follows the database's
-- encoding and collation.

CREATE TABLE brimful_schema (version integer PRIMARY KEY);
INSERT INTO brimful_schema VALUES (1);

CREATE TABLE brimful_jobs (
    id       uuid NOT NULL,
    due      timestamptz,  -- null if dead; while claimed, the end of the lease
    token    bigint,
    attempts bigint NOT NULL,
    stored   timestamptz NOT NULL,
    pool     bytea NOT NULL,
    kind     bytea NOT NULL,
    reason   bytea NOT NULL,
    error    bytea,
    payload  bytea NOT NULL,
    PRIMARY KEY (pool, id)
) WITH (
    -- Vacuum follows the traffic, however long the backlog, and never locks the table to shrink it.
    autovacuum_vacuum_scale_factor = 0,
    autovacuum_vacuum_threshold = 50000,
    vacuum_index_cleanup = on,
    vacuum_truncate = off
);

-- With `kind` ahead of `due`, a claim never steps over jobs that it has no handler for.
CREATE INDEX brimful_jobs_due ON brimful_jobs (pool, kind, due, id) WHERE due IS NOT NULL;

-- Finds the first pending job behind any number of dead ones.
CREATE INDEX brimful_jobs_pending ON brimful_jobs (pool, id) WHERE due IS NOT NULL;

-- A pool's counts are the sums of its rows here. A writer takes any row that is not locked, or adds
-- one, so none waits for another.
CREATE TABLE brimful_counts (
    pool    bytea NOT NULL,
    slot    bigint NOT NULL DEFAULT txid_current(),
    pending bigint NOT NULL,
    dead    bigint NOT NULL,
    low     uuid,  -- no job that became pending through this row, and still is, has a lower id
    PRIMARY KEY (pool, slot)
) WITH (vacuum_truncate = off);
