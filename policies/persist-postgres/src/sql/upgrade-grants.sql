-- Gives the new functions the owner and the callers that upgrade-tables.sql found on the old ones.
FOR v_function IN
    SELECT oid::regprocedure FROM pg_proc
    WHERE starts_with(proname, 'brimful_') AND xmin = (
        SELECT xmin FROM pg_proc WHERE oid = 'brimful_exchange'::regproc)
LOOP
    EXECUTE format('ALTER FUNCTION %s OWNER TO %s', v_function, v_owner::regrole);
    EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', v_function);
    FOR v_command IN
        SELECT format('GRANT EXECUTE ON FUNCTION %s TO %s', v_function,
                      CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM aclexplode(v_grants)
    LOOP
        EXECUTE v_command;
    END LOOP;
END LOOP;
EXECUTE format('ALTER TYPE brimful_answer OWNER TO %s', v_owner::regrole);
