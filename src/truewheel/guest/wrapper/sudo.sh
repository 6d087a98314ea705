#!/bin/sh
# What commands find as sudo. A sandbox has one user, who may already write wherever anyone may.
while [ $# -gt 0 ]; do
  case $1 in
    --) shift; break ;;
    -u | -g | -p | --user | --group | --prompt) shift; shift ;;
    -*) shift ;;
    *) break ;;
  esac
done
# Only a shell finds this one.
[ "${1-}" != apk ] || { "$@"; exit; }
[ $# -eq 0 ] || exec env -- "$@"
