-- The rows of `final_decisions` for some applications. The view compares decisions with each other,
-- so it plans for every partition several times, and scans a backlog's once for each application.
-- This reads their decisions once, and runs the views' own definitions over that copy: each name
-- that the views use is given a meaning by WITH. Make it again whenever one of them changes.
-- The planner knows nothing of a copy, and its nested loops would compare every row with every other.
DO $do$ BEGIN EXECUTE format(
    $create$
    CREATE FUNCTION final_decisions_of(application_ids text[]) RETURNS SETOF final_decisions
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_custom_plan SET enable_nestloop = off SET jit = off AS $body$
    BEGIN
        RETURN QUERY
        WITH decisions AS MATERIALIZED (
                SELECT key, seal, decided_at, source_offset, source_partition, application_id,
                    applicant_id, applicants, event_id, model, version, score, outcome, reasons,
                    override, inputs_changed, first_failed_at, erased_by
                FROM @schema@.decisions WHERE application_id = ANY (application_ids)
            ),
            joint_applicants AS NOT MATERIALIZED (
                SELECT * FROM @schema@.joint_applicants WHERE application_id = ANY (application_ids)
            ),
            dead_letter_records AS NOT MATERIALIZED (
                SELECT * FROM @schema@.dead_letter_records WHERE application_id = ANY (application_ids)
            ),
            override_records AS NOT MATERIALIZED (
                SELECT * FROM @schema@.override_records WHERE application_id = ANY (application_ids)
            ),
            hidden_zero AS NOT MATERIALIZED (SELECT 0 AS zero),
            applicant_decisions AS NOT MATERIALIZED (%s),
            indexed_applicant_decisions AS NOT MATERIALIZED (%s),
            refused_messages AS NOT MATERIALIZED (%s),
            refused_applicants AS NOT MATERIALIZED (%s),
            latest_decisions AS NOT MATERIALIZED (%s)
        SELECT * FROM (%s) AS final WHERE application_id = ANY (application_ids);
    END $body$
    $create$,
    rtrim(pg_get_viewdef('applicant_decisions'), ';'),
    rtrim(pg_get_viewdef('indexed_applicant_decisions'), ';'),
    rtrim(pg_get_viewdef('refused_messages'), ';'),
    rtrim(pg_get_viewdef('refused_applicants'), ';'),
    rtrim(pg_get_viewdef('latest_decisions'), ';'),
    rtrim(pg_get_viewdef('final_decisions'), ';')
); END $do$;
