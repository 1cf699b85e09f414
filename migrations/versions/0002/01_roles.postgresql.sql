-- Every function from here on searches pg_catalog alone and names our objects with their schema,
-- so nothing that a user creates can stand in for what it means.

-- Schema 0001 gave rights to six server-wide roles. In a database that was in use, their members
-- keep what they had, as grants of this database. A new database takes nothing from them.
INSERT INTO role_grants (login, role)
SELECT DISTINCT member.rolname, substr(old.rolname, length('scorestream_') + 1)
FROM pg_catalog.pg_auth_members AS membership
JOIN pg_catalog.pg_roles AS old ON old.oid = membership.roleid
JOIN pg_catalog.pg_roles AS member ON member.oid = membership.member
WHERE old.rolname IN (
        'scorestream_maker', 'scorestream_checker', 'scorestream_operator', 'scorestream_worker',
        'scorestream_auditor', 'scorestream_privacy'
    )
    AND member.rolname <> current_user
    -- From PostgreSQL 16 on, whoever created a role is a member that can only administer it.
    AND (pg_has_role(member.oid, old.oid, 'USAGE') OR NOT membership.admin_option)
    AND (SELECT xmin FROM installation) <> pg_current_xact_id()::xid;

DO $$
DECLARE old_role name;
BEGIN
    FOR old_role IN SELECT rolname FROM pg_catalog.pg_roles
        WHERE rolname ~ '^scorestream_(maker|checker|operator|worker|auditor|privacy)$'
    LOOP
        EXECUTE format('REVOKE ALL ON
            alembic_version, installation, seals, seal_ids, positions, workers, feature_names,
            versions, reason_texts, model_events, model_event_refusals, model_versions,
            deployment_history, decisions, dead_letter_records, shadow_scores, audit_log,
            adverse_action_reasons, dead_letters, override_records, notice_records, sendings, holds,
            releases, erasure_orders, overrides, notices, legal_holds, held, erasures, tallies,
            tally_totals, running_totals, watches, alerts, alerts_id_seq, loan_outcomes
            FROM %I', old_role);
    END LOOP;
END $$;

-- Whoever creates a database can name its first logins, as `login=role,login=role`.
INSERT INTO role_grants (login, role)
SELECT split_part(pair, '=', 1), split_part(pair, '=', 2)
FROM unnest(string_to_array(current_setting('scorestream.first_grants', true), ',')) AS pair
ON CONFLICT DO NOTHING;

-- Whether the login holds any of these roles, itself or through a group. The owner holds them all.
CREATE FUNCTION holds_role(VARIADIC roles text[]) RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- `current_user` is the owner here.
    IF pg_has_role(session_user, current_user, 'MEMBER') THEN
        RETURN true;
    END IF;
    -- A login that has been dropped has no id, and so no members.
    RETURN EXISTS (
        SELECT FROM @schema@.role_grants
        WHERE role = ANY (roles)
            AND pg_has_role(session_user, to_regrole(quote_ident(login))::oid, 'MEMBER')
    );
END $$;

-- Refuses an act unless the login holds one of the roles, and names them.
CREATE FUNCTION require_role(act text, VARIADIC roles text[]) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT @schema@.holds_role(VARIADIC roles) THEN
        RAISE '% needs the % role: use another login, or ask the database''s owner for `scorestream db grant % %`',
            act, array_to_string(roles, ' or '), session_user, roles[1];
    END IF;
END $$;

ALTER FUNCTION refuse_change() SET search_path = pg_catalog, pg_temp;
ALTER FUNCTION refuse_edit() SET search_path = pg_catalog, pg_temp;
