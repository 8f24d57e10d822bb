-- Version 2. Times are microseconds since 1970.

-- The counts change in the same transaction as the jobs, so nothing has to count rows.
CREATE TABLE pools (
    id      INTEGER PRIMARY KEY,
    name    TEXT NOT NULL UNIQUE,
    backlog INTEGER NOT NULL DEFAULT 0,  -- ready or claimed
    delayed INTEGER NOT NULL DEFAULT 0,
    dead    INTEGER NOT NULL DEFAULT 0
);

-- A job that is not dead is asleep while it has `wakes`: claimed if it has a token, and otherwise
-- delayed. Each claim first wakes the jobs whose time has come, and takes only jobs that are awake.
CREATE TABLE jobs (
    seq        INTEGER PRIMARY KEY,
    pool       INTEGER NOT NULL,
    id         BLOB NOT NULL,
    kind       TEXT NOT NULL,
    label      TEXT NOT NULL,               -- empty if it has none
    tenant     TEXT NOT NULL,               -- likewise
    unique_key TEXT,
    dead       INTEGER NOT NULL,            -- 1 exactly when `due` is null
    due        INTEGER,                     -- its place in the order, which a claim leaves alone
    wakes      INTEGER,                     -- the end of its delay or lease
    token      INTEGER,
    started    INTEGER NOT NULL DEFAULT 0,  -- 1 if the claim with this token has started
    attempts   INTEGER NOT NULL,
    lapses     INTEGER NOT NULL DEFAULT 0,
    stored     INTEGER NOT NULL,
    reason     TEXT NOT NULL,
    error      TEXT,
    -- The first claim trades this for `wakes` and `token`. A row that keeps its size is changed in
    -- place, which splits no page and does not write a large payload again.
    padding    BLOB DEFAULT x'00000000000000000000000000000000',
    payload    TEXT NOT NULL  -- last, so that reading the other columns never walks through it
);

-- With `dead` ahead of `id`, this also finds the first pending job behind any number of dead ones.
CREATE UNIQUE INDEX jobs_by_id ON jobs (pool, dead, id);

-- With `kind` first, a claim never steps over jobs that it has no handler for.
CREATE INDEX jobs_by_lane ON jobs (pool, kind, label, tenant, due) WHERE wakes IS NULL AND dead = 0;

CREATE INDEX jobs_by_wakes ON jobs (pool, wakes) WHERE wakes IS NOT NULL;

-- Finds the longest wait without visiting every lane. Jobs with no label or tenant are left out, to
-- keep them cheap: theirs is one lane.
CREATE INDEX jobs_by_due ON jobs (pool, due)
WHERE wakes IS NULL AND dead = 0 AND (label <> '' OR tenant <> '');

CREATE UNIQUE INDEX jobs_by_key ON jobs (pool, kind, tenant, unique_key)
WHERE unique_key IS NOT NULL AND dead = 0;

-- A pool's last few jobs, before they are filed in `jobs` and counted.
CREATE TABLE arrivals (
    seq        INTEGER PRIMARY KEY,
    pool       INTEGER NOT NULL,
    id         BLOB NOT NULL,
    kind       TEXT NOT NULL,
    label      TEXT NOT NULL,
    tenant     TEXT NOT NULL,
    unique_key TEXT,  -- always null, since a key has to be checked at once
    dead       INTEGER NOT NULL,
    due        INTEGER,
    wakes      INTEGER,
    attempts   INTEGER NOT NULL,
    stored     INTEGER NOT NULL,
    reason     TEXT NOT NULL,
    error      TEXT,
    payload    TEXT NOT NULL
);
