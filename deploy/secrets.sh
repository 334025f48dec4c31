#!/bin/sh
# Makes a random secret in FOLDER for each ${file:…secrets/NAME} of a config. A file that exists is never replaced.
set -eu
[ $# = 2 ] || { echo "usage: $0 CONFIG FOLDER" >&2; exit 2; }

names=$(sed '/^ *#/d' "$1" | grep -o '{file:[^}]*secrets/[^}]*' | sed 's|.*/||' | sort -u)
[ -n "$names" ] || { echo "$1 names no secret like \${file:secrets/NAME}" >&2; exit 1; }

# The folder keeps others out. The files must be readable by whichever user a container runs as.
(umask 077 && mkdir -p "$2")
[ -z "$(find "$2/." -prune -perm -001)" ] || { echo "anyone can enter $2; close it with: chmod 700 $2" >&2; exit 1; }
umask 333
for name in $names; do
  if [ ! -e "$2/$name" ]; then
    secret=$(openssl rand -hex 32)
    printf %s "$secret" >"$2/$name"
    echo "made $2/$name"
  fi
done
