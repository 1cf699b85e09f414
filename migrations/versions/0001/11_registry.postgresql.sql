-- Roles belong to the whole server, so another database may have made them already.
DO $$
DECLARE name text;
BEGIN
    FOREACH name IN ARRAY '{maker,checker,operator,worker,auditor,privacy}'::text[] LOOP
        IF to_regrole('scorestream_' || name) IS NULL THEN
            EXECUTE format('CREATE ROLE %I NOLOGIN', 'scorestream_' || name);
        END IF;
    END LOOP;
EXCEPTION WHEN insufficient_privilege THEN
    RAISE 'this login cannot create the role scorestream_%: give it CREATEROLE, or have the six roles created first', name;
END $$;

-- Functions keep this search path, in which a caller's temporary table cannot stand in for ours.
SELECT set_config('search_path', format('%I, pg_temp', current_schema()), true);

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'rows of % are only ever added: % is refused', TG_TABLE_NAME, TG_OP;
END $$;

-- The database, not the client, says who acted, when, and in which order.
CREATE FUNCTION stamp_model_event() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE needed text := CASE
    WHEN NEW.action = 'register' THEN 'maker'
    WHEN NEW.action IN ('approve', 'reject') THEN 'checker'
    WHEN NEW.action = 'retire' AND pg_has_role(session_user, 'scorestream_checker', 'MEMBER')
        THEN 'checker'
    ELSE 'operator'
END;
BEGIN
    IF NOT pg_has_role(session_user, 'scorestream_' || needed, 'MEMBER')
        AND NOT pg_has_role(session_user, (SELECT relowner FROM pg_class WHERE oid = TG_RELID), 'MEMBER')
    THEN
        RAISE '% needs the % role: use another login, or ask the database''s owner for `scorestream db grant % %`',
            NEW.action, needed, session_user, needed;
    END IF;
    -- The registry lock, which every batch of decisions holds shared.
    PERFORM pg_advisory_xact_lock(376878, 1725173381);
    -- A transaction that cannot see the latest event picks its id, and the primary key stops it.
    NEW.id := (SELECT coalesce(max(id), 0) + 1 FROM model_events);
    NEW.actor := session_user;
    NEW.self_declared := false;
    NEW.recorded_at := clock_timestamp();
    NEW.effective_at := coalesce(NEW.effective_at, NEW.recorded_at);
    RETURN NEW;
END $$;

CREATE FUNCTION check_model_event() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE verdict model_event_refusals;
BEGIN
    SELECT * INTO verdict FROM model_event_refusals;
    IF verdict.id <> NEW.id THEN
        RAISE 'insert one model event at a time';
    ELSIF verdict.refusal IS NOT NULL THEN
        RAISE '%', verdict.refusal;
    END IF;
    RETURN NULL;
END $$;

-- Whoever stores a version or its wording registers it in the same transaction. Otherwise one
-- login could store it, another register it, and the first approve; or wording be added later.
CREATE FUNCTION check_registered() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF NOT EXISTS (
        SELECT 1 FROM model_events
        WHERE (model, version, action) = (NEW.model, NEW.version, 'register')
            AND actor = session_user AND recorded_at >= transaction_timestamp()
    ) THEN
        RAISE 'a version is stored whole, with its registration: use `scorestream model register`';
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER stamp BEFORE INSERT ON model_events FOR EACH ROW EXECUTE FUNCTION stamp_model_event();
CREATE TRIGGER rules AFTER INSERT ON model_events FOR EACH ROW EXECUTE FUNCTION check_model_event();
CREATE CONSTRAINT TRIGGER registered AFTER INSERT ON versions INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION check_registered();
CREATE CONSTRAINT TRIGGER registered AFTER INSERT ON reason_texts INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION check_registered();

GRANT SELECT ON alembic_version, versions, reason_texts, model_events, model_event_refusals,
    model_versions, deployment_history, seals, positions, workers, feature_names
    TO scorestream_maker, scorestream_checker, scorestream_operator, scorestream_worker,
    scorestream_auditor, scorestream_privacy;
GRANT INSERT ON versions, reason_texts TO scorestream_maker;
GRANT INSERT ON model_events TO scorestream_maker, scorestream_checker, scorestream_operator;
GRANT INSERT ON seals TO scorestream_maker, scorestream_checker, scorestream_operator, scorestream_worker;
GRANT USAGE ON seal_ids TO scorestream_maker, scorestream_checker, scorestream_operator, scorestream_worker;
