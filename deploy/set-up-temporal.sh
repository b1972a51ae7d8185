#!/bin/sh
# docker-compose.yml runs both steps at every start, so each can be repeated.
set -eu

migrate() {
  tool="temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u temporal --db $1"
  $tool create
  $tool setup-schema -v 0.0
  $tool update-schema -d "/etc/temporal/schema/postgresql/v12/$2/versioned"
}

# The server's port opens before it is ready, and a new namespace takes seconds to be known.
patiently() {
  for _ in $(seq 60); do
    "$@" && return
    sleep 1
  done
  return 1
}

keep_histories() {
  temporal operator namespace update --namespace default --retention "$RETENTION" 2>/dev/null ||
    temporal operator namespace create --namespace default --retention "$RETENTION"
}

case "$1" in
schema)
  migrate temporal temporal
  migrate temporal_visibility visibility
  ;;
namespace)
  patiently keep_histories
  patiently temporal workflow count --namespace default
  ;;
esac
