-- The database, not the client, says who acted, when, and in which order.
CREATE OR REPLACE FUNCTION stamp_model_event() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM @schema@.require_role(NEW.action, VARIADIC CASE
        WHEN NEW.action = 'register' THEN ARRAY['maker']
        WHEN NEW.action IN ('approve', 'reject') THEN ARRAY['checker']
        WHEN NEW.action = 'retire' THEN ARRAY['operator', 'checker']
        ELSE ARRAY['operator']
    END);
    IF NEW.effective_at NOT BETWEEN '1970-01-01Z' AND '9999-01-01Z' THEN
        RAISE 'a deployment is scheduled for the future, and for before the year 9999';
    END IF;
    PERFORM @schema@.take_lock('registry'::text, false);
    IF NEW.action IN ('deploy', 'withdraw', 'rollback', 'cancel') THEN
        PERFORM @schema@.close_registry_gate();
    END IF;
    -- A transaction that cannot see the latest event picks its id, and the primary key stops it.
    NEW.id := (SELECT coalesce(max(id), 0) + 1 FROM @schema@.model_events);
    NEW.actor := session_user;
    NEW.self_declared := false;
    NEW.recorded_at := @schema@.recorded_now();
    NEW.effective_at := coalesce(NEW.effective_at, NEW.recorded_at);
    RETURN NEW;
END $$;

CREATE OR REPLACE FUNCTION check_model_event() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE verdict record;
BEGIN
    SELECT * INTO verdict FROM @schema@.model_event_refusals;
    IF verdict.id <> NEW.id THEN
        RAISE 'insert one model event at a time';
    ELSIF verdict.refusal IS NOT NULL THEN
        RAISE '%', verdict.refusal;
    END IF;
    RETURN NULL;
END $$;

-- Batches wait five seconds for a change. One that took longer would claim to have been in force
-- while they were decided without it.
CREATE FUNCTION check_committed_in_time() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF @schema@.registry_gate_closed_ms() > 4000 THEN
        RAISE 'a change that decisions wait for must commit within four seconds: nothing was changed, so try again';
    END IF;
    RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER in_time AFTER INSERT ON model_events INITIALLY DEFERRED FOR EACH ROW
    WHEN (NEW.action IN ('deploy', 'withdraw', 'rollback', 'cancel'))
    EXECUTE FUNCTION check_committed_in_time();

-- Whoever stores a version or its wording registers it in the same transaction. Otherwise one
-- login could store it, another register it, and the first approve; or wording be added later.
CREATE OR REPLACE FUNCTION check_registered() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (
        SELECT 1 FROM @schema@.model_events
        WHERE (model, version, action) = (NEW.model, NEW.version, 'register')
            AND actor = session_user AND recorded_at >= transaction_timestamp()
            AND xmin = pg_current_xact_id()::xid
    ) THEN
        RAISE 'a version is stored whole, with its registration: use `scorestream model register`';
    END IF;
    RETURN NULL;
END $$;

-- What can be told of a version without compiling it. Workers run the rest of `model check`.
CREATE FUNCTION check_version() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NEW.model !~ '^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$' OR NEW.version <> (
        SELECT coalesce(max(version), 0) + 1 FROM @schema@.versions
        WHERE model = NEW.model AND version < NEW.version
    ) THEN
        RAISE 'a version has a plain name and its model''s next number: use `scorestream model register`';
    END IF;
    IF NEW.digest <> encode(sha256(sha256(NEW.pmml) || convert_to(NEW.settings, 'UTF8')), 'hex') THEN
        RAISE 'a version''s digest must match its content: use `scorestream model register`';
    END IF;
    IF json_typeof(NEW.settings::json) <> 'object' THEN
        RAISE invalid_text_representation;
    END IF;
    RETURN NULL;
EXCEPTION WHEN invalid_text_representation THEN
    RAISE 'a version''s settings are a JSON object: use `scorestream model register`';
END $$;

CREATE CONSTRAINT TRIGGER well_formed AFTER INSERT ON versions INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION check_version();
