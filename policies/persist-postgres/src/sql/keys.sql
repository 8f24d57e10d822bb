-- Unique keys.
--
-- Whoever gives a job its key first takes the key's advisory lock, and then looks for a holder. So
-- nobody waits on the unique index, where two batches could each wait for the other.

-- A digest of a key and its scope, which fits an index however long they are. Null without a key.
CREATE FUNCTION brimful_key(pool bytea, kind bytea, tenant bytea, unique_key bytea)
RETURNS bytea LANGUAGE sql IMMUTABLE AS $$
    SELECT sha256(sha256(pool) || sha256(kind) || sha256(tenant) || unique_key)
$$;

-- Keys share 256 locks, since the server has room for only a few thousand. They are taken in order,
-- and before any row is locked. The first number is "brim" in ASCII.
CREATE FUNCTION brimful_lock_keys(p_keys bytea[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1651665261, bucket)
    FROM (SELECT DISTINCT get_byte(key, 0) AS bucket FROM unnest(p_keys) key
          WHERE key IS NOT NULL ORDER BY bucket) buckets;
END $$;
