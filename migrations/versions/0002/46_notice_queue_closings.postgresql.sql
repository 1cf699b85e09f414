-- Whether a version's declines are adverse actions. They are unless it says otherwise, readably.
CREATE FUNCTION version_has_notices(name text, number integer) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN NOT EXISTS (
        SELECT 1 FROM @schema@.versions WHERE (model, version) = (name, number)
            AND settings::json #>> '{config,policy,notices}' = 'false'
    );
EXCEPTION WHEN data_exception THEN
    RETURN true;
END $$;

-- The versions under which an open referral or an unsent notice rests on one of these records.
CREATE FUNCTION versions_awaited(application_ids text[], keys uuid[])
RETURNS TABLE (model text, version integer)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT DISTINCT final.model, final.version FROM @schema@.final_decisions AS final
    WHERE final.application_id = ANY (application_ids)
        AND (final.decision = ANY (keys) OR final.override = ANY (keys))
        AND final.outcome IN ('refer', 'decline', 'counteroffer', 'incomplete')
        AND (final.outcome = 'refer' OR NOT EXISTS (
            SELECT 1 FROM @schema@.notice_records AS letter
            JOIN @schema@.sendings
                ON sendings.application_id = letter.application_id AND sendings.notice = letter.key
            WHERE letter.application_id = final.application_id
                AND letter.about = coalesce(final.override, final.decision)
                AND (letter.applicant_id = final.applicant_id OR letter.applicant_id IS NULL AND NOT EXISTS (
                    SELECT 1 FROM @schema@.joint_applicants AS joint
                    WHERE joint.application_id = final.application_id AND joint.decision = final.decision
                ))
        ))
$$;

-- The versions under which one of these records is a dead letter that nothing has answered.
-- Messages count from when they were first sent: a retry of a dead letter, and its decision, too.
CREATE FUNCTION versions_unanswered(application_ids text[], keys uuid[])
RETURNS TABLE (model text, version integer)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT DISTINCT letter.model, letter.version FROM @schema@.refused_messages AS letter
    LEFT JOIN @schema@.joint_applicants AS joint
        ON joint.application_id = letter.application_id AND joint.decision = letter.key
    LEFT JOIN (
        SELECT key, min(least(recorded_at, first_failed_at))
            OVER (PARTITION BY application_id, model, event_id, payload) AS at
        FROM @schema@.dead_letter_records WHERE application_id = ANY (application_ids)
    ) AS first_sent ON first_sent.key = letter.key
    CROSS JOIN LATERAL (SELECT coalesce(joint.applicant_id, letter.applicant_id) AS id) AS person
    WHERE letter.key = ANY (keys) AND NOT EXISTS (
        SELECT 1 FROM (
            SELECT model, applicant_id, event_id, least(decided_at, first_failed_at, (
                SELECT min(least(recorded_at, first_failed_at)) FROM @schema@.dead_letter_records AS own
                WHERE (own.application_id, own.event_id) = (decided.application_id, decided.event_id)
            )) AS sent_at
            FROM @schema@.applicant_decisions AS decided
            WHERE application_id = letter.application_id
            UNION ALL
            SELECT model, applicant_id, NULL, recorded_at FROM @schema@.override_records
            WHERE application_id = letter.application_id
        ) AS answer
        WHERE (answer.applicant_id <> person.id) IS NOT TRUE AND (
            (answer.model, answer.event_id) = (letter.model, letter.event_id)
            OR answer.sent_at >= first_sent.at
            AND (answer.model = letter.model OR letter.meant_model IS NULL)
        )
    )
$$;

-- An entry stays for as long as anyone waits under it, whoever asks to drop it. Without the
-- entry, they would be in no mail run and in no list of what is due.
CREATE FUNCTION drop_notice_queue_entry() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    entry @schema@.notice_queue;
    application_ids text[];
    keys uuid[];
BEGIN
    SELECT * INTO entry FROM @schema@.notice_queue
    WHERE (started_on, seal) = (NEW.started_on, NEW.seal);
    IF NOT FOUND THEN
        RETURN NEW;
    END IF;
    SELECT array_agg(application_id), array_agg(key) INTO application_ids, keys
    FROM @schema@.clock_starts
    WHERE seal = entry.seal AND recorded_at BETWEEN entry.first_at AND entry.last_at
        AND (started_at AT TIME ZONE 'UTC')::date = entry.started_on;
    IF NOT EXISTS (
        SELECT 1 FROM (
            SELECT * FROM @schema@.versions_awaited(application_ids, keys)
            UNION SELECT * FROM @schema@.versions_unanswered(application_ids, keys)
        ) AS waiting
        WHERE @schema@.version_has_notices(waiting.model, waiting.version)
    ) THEN
        DELETE FROM @schema@.notice_queue WHERE (started_on, seal) = (NEW.started_on, NEW.seal);
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER if_settled INSTEAD OF INSERT ON notice_queue_closings
    FOR EACH ROW EXECUTE FUNCTION drop_notice_queue_entry();
