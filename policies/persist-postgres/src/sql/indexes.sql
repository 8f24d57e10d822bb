-- The ready jobs of each lane, in order. A claim never steps over a job that is asleep, of a kind
-- that it has no handler for, or in another lane.
CREATE INDEX brimful_jobs_lanes ON brimful_jobs (pool, kind, label, tenant, ready_at, id)
WHERE ready_at IS NOT NULL AND wakes_at IS NULL;

-- The first ready job of each kind. The test of `lapses` always passes. Only the queries that are
-- meant to use this index repeat it, so stale statistics cannot lead the others here.
CREATE INDEX brimful_jobs_ready ON brimful_jobs (pool, kind, ready_at)
WHERE ready_at IS NOT NULL AND wakes_at IS NULL AND lapses >= 0;

CREATE INDEX brimful_jobs_asleep ON brimful_jobs (pool, wakes_at) WHERE wakes_at IS NOT NULL;

-- Finds the first pending job behind any number of dead ones.
CREATE INDEX brimful_jobs_pending ON brimful_jobs (pool, id) WHERE ready_at IS NOT NULL;

CREATE UNIQUE INDEX brimful_jobs_keys ON brimful_jobs (held_key) WHERE held_key IS NOT NULL;
