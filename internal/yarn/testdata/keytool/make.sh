#!/usr/bin/env bash
# Makes the certificates beside it, as an operator would. Their keys are thrown away.
set -euo pipefail
cd "$(dirname "$0")"
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
long=(-startdate 2020/01/01 -validity 36500)

tool() { keytool -keystore "$dir/store" -storepass for-this-test "$@"; }

# self_signed ALIAS NAME [FLAG...]
self_signed() {
	tool -genkeypair -alias "$1" -keyalg RSA -keysize 2048 -dname "CN=$2, O=Test" "${long[@]}" "${@:3}"
	tool -exportcert -alias "$1" -rfc >"$1.pem"
}

# signed FILE AUTHORITY NAME [FLAG...]
signed() {
	tool -gencert -alias "$2" -infile "$dir/request" -dname "CN=$3, O=Test" -rfc "${@:4}" >"$1.pem"
}

self_signed ca 'Test CA' -ext bc:c
self_signed self-signed w7.example.com
# Permits example.org alone.
self_signed limited-ca 'Limited CA' -ext bc:c -ext 2.5.29.30:c=3011a00f300d820b6578616d706c652e6f7267
self_signed middle 'Intermediate CA'
tool -certreq -alias middle >"$dir/request"
signed middle ca 'Intermediate CA' "${long[@]}" -ext bc:c

tool -certreq -alias self-signed >"$dir/request"
signed plain ca w7.example.com "${long[@]}"
signed wildcard ca '*.example.com' "${long[@]}"
signed address ca 192.0.2.7 "${long[@]}"
signed alternative ca w7.example.com "${long[@]}" -ext san=dns:w8.example.com
signed client ca w7.example.com "${long[@]}" -ext eku=clientAuth
signed expired ca w7.example.com -startdate 2020/01/01 -validity 1
signed limited limited-ca w7.example.com "${long[@]}"
signed chain middle w7.example.com "${long[@]}"
cat middle.pem >>chain.pem
rm middle.pem
