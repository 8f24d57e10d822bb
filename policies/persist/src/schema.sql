-- Version 1. Times are microseconds since 1970.

-- The counts change in the same transaction as the jobs, so nothing has to count rows.
CREATE TABLE pools (
    id      INTEGER PRIMARY KEY,
    name    TEXT NOT NULL UNIQUE,
    pending INTEGER NOT NULL DEFAULT 0,
    dead    INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE jobs (
    seq      INTEGER PRIMARY KEY,
    pool     INTEGER NOT NULL,
    id       BLOB NOT NULL,
    kind     TEXT NOT NULL,
    dead     INTEGER NOT NULL,  -- 1 exactly when `due` is null
    due      INTEGER,           -- while claimed, the end of the lease
    token    INTEGER,
    attempts INTEGER NOT NULL,
    stored   INTEGER NOT NULL,
    reason   TEXT NOT NULL,
    error    TEXT,
    payload  TEXT NOT NULL      -- last, so that reading the other columns never walks through it
);

-- With `dead` ahead of `id`, this also finds the first pending job behind any number of dead ones.
CREATE UNIQUE INDEX jobs_by_id ON jobs (pool, dead, id);

-- With `kind` ahead of `due`, a claim never steps over jobs that it has no handler for.
CREATE INDEX jobs_by_due ON jobs (pool, kind, due) WHERE due IS NOT NULL;

-- A pool's last few jobs, before they are filed in `jobs` and counted.
CREATE TABLE arrivals (
    seq      INTEGER PRIMARY KEY,
    pool     INTEGER NOT NULL,
    id       BLOB NOT NULL,
    kind     TEXT NOT NULL,
    dead     INTEGER NOT NULL,
    due      INTEGER,
    attempts INTEGER NOT NULL,
    stored   INTEGER NOT NULL,
    reason   TEXT NOT NULL,
    error    TEXT,
    payload  TEXT NOT NULL
);
