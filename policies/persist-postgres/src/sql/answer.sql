-- One row of what an exchange answers. `what` says which of the other fields it has:
--
--   lost       id, and the token as its number
--   refused    id
--   duplicate  id, holder
--   claimed    all but holder, with the attempts as its number
--   turn       label, tenant: the lane that has had the last turn so far
--   truncated  none
CREATE TYPE brimful_answer AS (
    what text, id uuid, holder uuid, number bigint, label bytea, tenant bytea,
    kind bytea, payload bytea, lapsed boolean, lapses integer, ready_at timestamptz
);

CREATE FUNCTION brimful_say(
    what text, id uuid = NULL, holder uuid = NULL, number bigint = NULL,
    label bytea = NULL, tenant bytea = NULL
) RETURNS brimful_answer LANGUAGE sql IMMUTABLE AS $$
    SELECT ROW(what, id, holder, number, label, tenant, NULL, NULL, NULL, NULL, NULL)::brimful_answer
$$;
