-- Creates the database, its owner and one login per role. Run it once, as a superuser, with psql.
-- Passwords come from the environment: OWNER_PASSWORD, MAKER_PASSWORD and so on.
-- `scorestream db upgrade`, run as the owner, then gives each login its role.
\set ON_ERROR_STOP on
-- A statement that fails must not put its password in the server's log.
SET log_min_error_statement = panic;

\set password `printenv OWNER_PASSWORD`
CREATE ROLE "owner" LOGIN CREATEROLE PASSWORD :'password';
CREATE DATABASE scorestream OWNER "owner";
ALTER DATABASE scorestream SET scorestream.first_grants =
    'maker=maker,checker=checker,operator=operator,worker=worker,auditor=auditor,underwriter=underwriter,privacy=privacy';

-- From PostgreSQL 16 on, a login may alter only the logins that it created.
SET ROLE "owner";

\set password `printenv MAKER_PASSWORD`
CREATE ROLE "maker" LOGIN PASSWORD :'password';
\set password `printenv CHECKER_PASSWORD`
CREATE ROLE "checker" LOGIN PASSWORD :'password';
\set password `printenv OPERATOR_PASSWORD`
CREATE ROLE "operator" LOGIN PASSWORD :'password';
\set password `printenv WORKER_PASSWORD`
CREATE ROLE "worker" LOGIN PASSWORD :'password';
\set password `printenv AUDITOR_PASSWORD`
CREATE ROLE "auditor" LOGIN PASSWORD :'password';
\set password `printenv UNDERWRITER_PASSWORD`
CREATE ROLE "underwriter" LOGIN PASSWORD :'password';
\set password `printenv PRIVACY_PASSWORD`
CREATE ROLE "privacy" LOGIN PASSWORD :'password';

-- The first migration names these groups, which end up with no rights.
CREATE ROLE scorestream_maker;
CREATE ROLE scorestream_checker;
CREATE ROLE scorestream_operator;
CREATE ROLE scorestream_worker;
CREATE ROLE scorestream_auditor;
CREATE ROLE scorestream_privacy;
