ALTER TABLE override_records ADD COLUMN offer text;
ALTER TABLE override_records ADD COLUMN notice_language text;

-- Each decision, once for each applicant that it names, or once if it names nobody.
CREATE VIEW applicant_decisions AS
SELECT decisions.application_id, model,
    coalesce(joint.applicant_id, decisions.applicant_id) AS applicant_id,
    decisions.key, event_id, version, score, outcome, reasons, override, inputs_changed,
    decided_at, decisions.seal,
    coalesce(source_offset, 0) AS source_offset, coalesce(source_partition, 0) AS source_partition,
    first_failed_at
FROM decisions
LEFT JOIN joint_applicants AS joint ON decisions.applicants IS NOT NULL
    AND joint.application_id = decisions.application_id AND joint.decision = decisions.key
WHERE decisions.erased_by IS NULL;

-- PostgreSQL expects an applicant to have a row in every partition. While two partitions have no
-- indexes, it would rather read the whole log than scan those for each such row. A comparison with
-- this zero, which LIMIT hides from it, is always true and cuts its estimate to a third. It takes two
-- to be safe when those partitions are fuller than the others.
CREATE VIEW hidden_zero AS SELECT 0 AS zero LIMIT 1;

-- The rows of applicant_decisions, in a form that finds them by the indexes on applicant_id too.
-- A join cannot look rows up in it, so it is only what a query starts from.
CREATE VIEW indexed_applicant_decisions AS
SELECT application_id, model, applicant_id,
    key, event_id, version, score, outcome, reasons, override, inputs_changed, decided_at, seal,
    coalesce(source_offset, 0) AS source_offset, coalesce(source_partition, 0) AS source_partition
FROM decisions
JOIN hidden_zero ON seal + zero >= seal AND seal - zero <= seal
WHERE erased_by IS NULL AND applicants IS NULL
UNION ALL
SELECT joint.application_id, model, joint.applicant_id,
    decisions.key, event_id, version, score, outcome, reasons, override, inputs_changed,
    decided_at, decisions.seal, coalesce(source_offset, 0), coalesce(source_partition, 0)
FROM joint_applicants AS joint
JOIN decisions ON decisions.applicants IS NOT NULL
    AND decisions.application_id = joint.application_id AND decisions.key = joint.decision
WHERE decisions.erased_by IS NULL;

-- A dead letter that named no registered model may be meant for any, and has no `meant_model`.
CREATE VIEW refused_messages AS
SELECT key, application_id, applicant_id, event_id, model, version, recorded_at,
    CASE WHEN code <> 'unknown_model' OR field IS NULL THEN model END AS meant_model
FROM dead_letter_records
WHERE erased_by IS NULL;

-- Each dead letter, once for each applicant that it names.
CREATE VIEW refused_applicants AS
SELECT application_id, meant_model AS model, applicant_id, recorded_at
FROM refused_messages
WHERE applicant_id IS NOT NULL
UNION ALL
SELECT joint.application_id, meant_model, joint.applicant_id, letter.recorded_at
FROM joint_applicants AS joint
JOIN refused_messages AS letter ON letter.key = joint.decision;

-- For each application, model and applicant: the last decision that names them or names nobody.
-- Recorded time never runs backwards, and the place in the log settles a tie.
CREATE VIEW latest_decisions AS
SELECT application_id, model, applicant_id,
    key, event_id, version, score, outcome, reasons, override, inputs_changed, decided_at
FROM indexed_applicant_decisions AS own
WHERE NOT EXISTS (
    SELECT 1 FROM applicant_decisions AS other
    WHERE other.application_id = own.application_id AND other.model = own.model AND (
        (own.applicant_id IS NULL AND other.applicant_id IS NOT NULL)
        OR (
            (other.applicant_id IS NULL OR other.applicant_id = own.applicant_id)
            AND (other.decided_at, other.seal, other.source_offset, other.source_partition)
                > (own.decided_at, own.seal, own.source_offset, own.source_partition)
        )
    )
) AND (own.applicant_id IS NOT NULL OR 0 = (
    SELECT count(*) FROM refused_applicants AS refused
    WHERE refused.application_id = own.application_id
        AND coalesce(refused.model, own.model) = own.model AND refused.recorded_at <= own.decided_at
))
UNION ALL
-- A correction that names nobody is about the people whom a decision or a dead letter named before
-- it. Among records of one time, dead letters are taken to have come first.
SELECT DISTINCT named.application_id, own.model, named.applicant_id,
    own.key, own.event_id, own.version, own.score, own.outcome, own.reasons, own.override,
    own.inputs_changed, own.decided_at
FROM (
    SELECT application_id, model, applicant_id, decided_at, seal, source_offset, source_partition
    FROM indexed_applicant_decisions
    UNION ALL
    SELECT application_id, model, applicant_id, recorded_at, -1, 0, 0 FROM refused_applicants
) AS named
JOIN applicant_decisions AS own
    ON named.application_id = own.application_id AND coalesce(named.model, own.model) = own.model
    AND (named.decided_at, named.seal, named.source_offset, named.source_partition)
        < (own.decided_at, own.seal, own.source_offset, own.source_partition)
WHERE own.applicant_id IS NULL AND named.applicant_id IS NOT NULL AND NOT EXISTS (
    SELECT 1 FROM applicant_decisions AS other
    WHERE other.application_id = own.application_id AND other.model = own.model
        AND (other.applicant_id IS NULL OR other.applicant_id = named.applicant_id)
        AND (other.decided_at, other.seal, other.source_offset, other.source_partition)
            > (own.decided_at, own.seal, own.source_offset, own.source_partition)
);

-- What stands. An underwriter's decision outlasts the same inputs, and changed ones are referred.
-- `decision` is the key of the decision or dead letter on which the outcome rests.
CREATE VIEW final_decisions AS
SELECT latest.application_id, latest.model, latest.applicant_id,
    coalesce(person.outcome, CASE WHEN latest.inputs_changed THEN 'refer' ELSE latest.outcome END)
        AS outcome,
    CASE WHEN person.key IS NULL THEN 'model' ELSE 'underwriter' END AS decided_by,
    coalesce(person.recorded_at, latest.decided_at) AS decided_at,
    coalesce('override-' || replace(CAST(person.key AS text), '-', ''), latest.event_id) AS event_id,
    latest.version, latest.score, latest.outcome AS model_outcome, person.actor,
    latest.key AS decision, person.key AS override, latest.reasons
FROM latest_decisions AS latest
LEFT JOIN override_records AS person ON person.application_id = latest.application_id
    AND (person.decision = latest.key OR (person.key = latest.override AND NOT latest.inputs_changed))
    AND NOT EXISTS (
        SELECT 1 FROM override_records AS later
        WHERE later.application_id = person.application_id AND later.decision = latest.key
            AND later.seal > person.seal
    )
UNION ALL
-- A dead letter that an underwriter decided, until the application is scored after all.
SELECT person.application_id, person.model, coalesce(joint.applicant_id, person.applicant_id),
    person.outcome, 'underwriter', person.recorded_at,
    'override-' || replace(CAST(person.key AS text), '-', ''),
    NULL, NULL, NULL, person.actor, letter.key, person.key, NULL
FROM override_records AS person
JOIN refused_messages AS letter ON letter.key = person.decision
LEFT JOIN joint_applicants AS joint
    ON joint.application_id = person.application_id AND joint.decision = letter.key
WHERE NOT EXISTS (
    SELECT 1 FROM override_records AS later
    JOIN dead_letter_records AS other ON other.key = later.decision
    LEFT JOIN joint_applicants AS theirs
        ON theirs.application_id = later.application_id AND theirs.decision = later.decision
    WHERE later.application_id = person.application_id AND later.seal > person.seal
        AND (later.model = person.model OR letter.meant_model IS NULL)
        AND (
            coalesce(theirs.applicant_id, later.applicant_id)
                <> coalesce(joint.applicant_id, person.applicant_id)
        ) IS NOT TRUE
) AND 0 = (
    SELECT count(*) FROM applicant_decisions AS scored
    WHERE scored.application_id = person.application_id AND (
        scored.model = person.model OR (
            letter.meant_model IS NULL
            AND (scored.decided_at > person.recorded_at OR joint.applicant_id IS NOT NULL)
        )
    ) AND (
        coalesce(joint.applicant_id, person.applicant_id) IS NULL
        OR scored.applicant_id = coalesce(joint.applicant_id, person.applicant_id)
        OR (scored.applicant_id IS NULL AND scored.decided_at >= letter.recorded_at)
    )
);

-- The referrals that may be open at the upgrade. Asking final_decisions would join the whole log
-- to itself, and the queue only says where to look.
INSERT INTO referral_queue (decided_at, seal, position, key, application_id, model)
SELECT decided_at, seal, row_number() OVER (PARTITION BY seal ORDER BY source_offset, key),
    key, application_id, model
FROM decisions AS own
WHERE outcome = 'refer' AND NOT EXISTS (
    SELECT 1 FROM override_records AS person
    WHERE person.application_id = own.application_id AND person.decision = own.key
) AND 0 = (
    SELECT count(*) FROM decisions AS later
    WHERE later.application_id = own.application_id AND later.model = own.model
        AND later.decided_at > own.decided_at
        AND (later.applicant_id IS NULL OR later.applicant_id = own.applicant_id)
);

-- An insert here drops that entry of the queue, if its referral is closed. Staff need no right to
-- delete, with which they could hide a referral or lock the workers out of the table.
CREATE VIEW referral_closings AS
SELECT decided_at, seal, position FROM referral_queue WHERE false;
