#!/bin/sh
# The postgres image runs this once, on a new data folder.
set -eu

for login in owner maker checker operator worker auditor underwriter privacy; do
    variable=$(echo "$login" | tr '[:lower:]' '[:upper:]')_PASSWORD
    export "$variable=$(cat "/run/logins/$login.password")"
done
psql --no-psqlrc --username postgres --file /etc/scorestream/logins.sql
cat /etc/scorestream/tuning.conf >>"$PGDATA/postgresql.conf"
