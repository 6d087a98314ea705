#!/bin/bash
# What commands find as curl and wget. A root has the real programs only once its job is known to call them.
real=/opt/truewheel/downloaders/bin/${0##*/}
if [ ! -x "$real" ]; then
  # The host then stops this sandbox, and begins again.
  { exec 3<>/dev/tcp/127.0.0.1/61777 && printf 'GET /download/programs HTTP/1.0\r\n\r\n' >&3 && read -r <&3; } 2>/dev/null
  echo "${0##*/}: this sandbox cannot download" >&2
  exit 127
fi
# The tests' own environment names no proxy unless 'download-hosts' is set.
if [ -z "$http_proxy" ] && [ -f /run/truewheel/authority.pem ]; then
  export http_proxy=http://127.0.0.1:61777 https_proxy=http://127.0.0.1:61777
  export SSL_CERT_FILE=${SSL_CERT_FILE:-/run/truewheel/authority.pem}
fi
exec "$real" "$@"
