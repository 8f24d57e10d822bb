-- Turns the tables of version 1 into those of version 2, and removes its indexes and functions.
--
-- A call from version 1 code that is waiting for these locks goes on afterwards. It then fails and
-- changes nothing, since the column `due` and the old `brimful_count` are gone.
SET LOCAL lock_timeout = '20s';
LOCK brimful_jobs, brimful_counts;

-- The new functions are given to whoever could call the old ones.
SELECT proowner, coalesce(proacl, acldefault('f', proowner)) INTO v_owner, v_grants
FROM pg_proc WHERE oid = 'brimful_exchange'::regproc;
DROP FUNCTION brimful_exchange, brimful_count, brimful_gauge, brimful_mend, brimful_state;
DROP INDEX brimful_jobs_due, brimful_jobs_pending;

ALTER TABLE brimful_jobs RENAME due TO ready_at;
ALTER TABLE brimful_jobs
    ADD wakes_at timestamptz,
    ADD lapses integer NOT NULL DEFAULT 0,
    ADD started boolean NOT NULL DEFAULT false,
    ADD label bytea NOT NULL DEFAULT '',
    ADD tenant bytea NOT NULL DEFAULT '',
    ADD unique_key bytea,
    ADD held_key bytea;
ALTER TABLE brimful_counts
    ADD delayed bigint NOT NULL DEFAULT 0,
    ADD wakes_at timestamptz,
    ADD kinds bytea[],
    ADD ready_at timestamptz[];

-- A version 1 claim had charged its attempt, and had replaced the job's place with the lease's end.
UPDATE brimful_jobs
SET wakes_at = ready_at, started = token IS NOT NULL,
    ready_at = CASE WHEN token IS NULL THEN ready_at ELSE least(stored, ready_at) END
WHERE token IS NOT NULL OR ready_at > clock_timestamp();

DELETE FROM brimful_counts;
INSERT INTO brimful_counts (pool, pending, dead, delayed, low, wakes_at, kinds, ready_at)
SELECT pool, sum(pending), sum(dead), sum(delayed), '00000000-0000-0000-0000-000000000000',
       min(wakes_at), array_agg(kind), array_agg(ready_at)
FROM (SELECT pool, kind, count(ready_at) AS pending, count(*) - count(ready_at) AS dead,
             count(wakes_at) FILTER (WHERE token IS NULL) AS delayed, min(wakes_at) AS wakes_at,
             min(ready_at) AS ready_at
      FROM brimful_jobs GROUP BY pool, kind) by_kind
GROUP BY pool;

UPDATE brimful_schema SET version = 2;
