#!/bin/sh
# What commands find as rpm. Many hooks import a repository's key before they call yum.
[ "$1" = --import ] && exit 0
echo "rpm: truewheel's sandbox has no database of packages; install with yum" >&2
exit 1
