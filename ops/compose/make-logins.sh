#!/bin/sh
# Makes a random password for each database login, and the HTTP API's token, at the first start.
# Usage: make-logins.sh FOLDER_FOR_ALL FOLDER_FOR_WORKERS HOST_PORT
set -eu
all=$1 workers=$2 host_port=$3

make_secret() {
    if [ ! -s "$1" ]; then
        od -An -N16 -tx1 /dev/urandom | tr -d ' \n' >"$1"
    fi
}

: >"$all/host.env"
for login in postgres owner maker checker operator worker auditor underwriter privacy; do
    make_secret "$all/$login.password"
    credentials="$login:$(cat "$all/$login.password")"
    echo "postgresql://$credentials@postgres:5432/scorestream" >"$all/$login.url"

    case $login in
    postgres) continue ;;
    owner) variable=SCORESTREAM_DATABASE_URL ;;
    *) variable=$(echo "$login" | tr '[:lower:]' '[:upper:]')_DATABASE_URL ;;
    esac
    echo "export $variable=postgresql://$credentials@127.0.0.1:$host_port/scorestream" \
        >>"$all/host.env"
done
make_secret "$all/serve.token"
echo "export SCORESTREAM_SERVE_TOKEN=$(cat "$all/serve.token")" >>"$all/host.env"
cp "$all/worker.url" "$all/serve.token" "$workers/"
