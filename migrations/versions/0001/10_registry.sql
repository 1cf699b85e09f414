-- Each change of what is live, scheduled ones included, less those that were cancelled in time.
CREATE VIEW deployment_history AS
WITH changes AS (
    SELECT * FROM model_events AS change
    WHERE action IN ('deploy', 'withdraw', 'rollback') AND NOT EXISTS (
        SELECT 1 FROM model_events AS later
        WHERE later.model = change.model AND later.id > change.id
            AND later.action IN ('rollback', 'cancel') AND later.recorded_at < change.effective_at
    )
)
SELECT id, model, version, role, percent, action, effective_at,
    (
        SELECT min(later.effective_at) FROM changes AS later
        WHERE later.model = change.model
            AND (later.effective_at, later.id) > (change.effective_at, change.id)
            AND (
                later.role = change.role
                -- A promotion ends the version's lesser role.
                OR later.version = change.version
                    AND (later.role = 'champion' OR change.role = 'shadow')
                OR later.action = 'rollback' AND change.role = 'challenger'
                OR later.action = 'withdraw' AND later.role = 'champion'
            )
    ) AS ended_at,
    actor, reason, recorded_at
FROM changes AS change;

CREATE VIEW model_versions AS
SELECT versions.model, versions.version, versions.digest,
    CASE
        WHEN ended.action = 'retire' THEN 'retired'
        WHEN ended.action = 'reject' THEN 'rejected'
        WHEN approved.id IS NOT NULL THEN 'approved'
        ELSE 'registered'
    END AS state,
    registered.actor AS registered_by, registered.recorded_at AS registered_at,
    approved.actor AS approved_by, approved.recorded_at AS approved_at, approved.self_declared
FROM versions
JOIN model_events AS registered ON registered.action = 'register'
    AND (registered.model, registered.version) = (versions.model, versions.version)
LEFT JOIN model_events AS approved ON approved.action = 'approve'
    AND (approved.model, approved.version) = (versions.model, versions.version)
LEFT JOIN model_events AS ended ON ended.action IN ('reject', 'retire')
    AND (ended.model, ended.version) = (versions.model, versions.version);

-- The rules of a version's life: why the newest event must not stand, or null. On PostgreSQL a
-- trigger asks this of every insert.
CREATE VIEW model_event_refusals AS
WITH event AS (
    SELECT *, model || '@' || version AS name FROM model_events
    WHERE id = (SELECT max(id) FROM model_events)
), earlier AS (
    SELECT earlier.action, earlier.actor FROM model_events AS earlier, event
    WHERE (earlier.model, earlier.version) = (event.model, event.version) AND earlier.id < event.id
), unended AS (
    SELECT history.* FROM deployment_history AS history, event
    WHERE history.model = event.model AND history.id < event.id AND history.version IS NOT NULL
        AND (history.ended_at IS NULL OR history.ended_at > event.effective_at)
)
SELECT id, CASE
    WHEN NOT coalesce(CASE
        WHEN action IN ('register', 'approve', 'reject', 'retire')
            THEN version IS NOT NULL AND role IS NULL
        WHEN action = 'deploy' THEN version IS NOT NULL AND role IN ('champion', 'challenger', 'shadow')
        WHEN action = 'rollback' THEN version IS NOT NULL AND role = 'champion'
        WHEN action = 'withdraw' THEN version IS NULL AND role IN ('champion', 'challenger', 'shadow')
        WHEN action = 'cancel' THEN version IS NULL AND role IS NULL
    END, false)
        THEN 'that action, version and role do not go together: use `scorestream model`'
    WHEN action <> 'register' AND trim(reason) = ''
        THEN 'the reason is empty: say why with --reason'
    WHEN effective_at < recorded_at OR effective_at > recorded_at AND action <> 'deploy'
        THEN 'only a deployment can be scheduled, and only for the future: give --at a later time'
    WHEN (action = 'deploy' AND role = 'challenger') <> (percent IS NOT NULL)
        OR NOT (percent > 0 AND percent < 100)
        THEN 'a challenger, and only a challenger, needs --percent, above 0 and below 100'
    WHEN version IS NULL THEN NULL
    WHEN action = 'register' THEN CASE WHEN EXISTS (SELECT 1 FROM earlier)
        THEN name || ' is already registered' END
    WHEN NOT EXISTS (SELECT 1 FROM earlier WHERE action = 'register')
        THEN name || ' is not registered: see `scorestream model list`'
    WHEN EXISTS (SELECT 1 FROM earlier WHERE action = 'retire')
        THEN name || ' is retired for good: use another version, or register a new one'
    WHEN EXISTS (SELECT 1 FROM earlier WHERE action = 'reject')
        THEN name || ' was rejected: register a corrected version'
    WHEN action IN ('approve', 'reject') AND EXISTS (SELECT 1 FROM earlier WHERE action = 'approve')
        THEN name || ' is already approved: deploy it, or end it with `scorestream model retire`'
    WHEN action = 'approve' AND NOT self_declared
        AND actor IN (SELECT actor FROM earlier WHERE action = 'register')
        THEN actor || ' registered ' || name
            || ' and so cannot approve it: ask someone else with the checker role'
    WHEN action = 'retire' AND version IN (SELECT version FROM unended)
        THEN name || ' is live or scheduled: first deploy another version, or see '
            || '`scorestream model withdraw --help`'
    WHEN action IN ('deploy', 'rollback')
        AND NOT EXISTS (SELECT 1 FROM earlier WHERE action = 'approve')
        THEN name || ' is not approved: a checker must first run `scorestream model approve '
            || name || ' --reason TEXT`'
    WHEN role <> 'champion' AND NOT EXISTS (
        SELECT 1 FROM unended
        WHERE role = 'champion' AND version <> event.version AND effective_at <= event.effective_at
    )
        THEN 'a ' || role || ' runs beside another version that is the champion: deploy that first'
END AS refusal
FROM event;
