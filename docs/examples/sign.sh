#!/bin/sh
# Makes one signed payment with curl and openssl.
# Set TOLLGATE_URL, TOLLGATE_KEY_ID and TOLLGATE_SECRET to a server key's; `tollgate credentials` prints them.
# Other users of the machine can see the secret in openssl's arguments, so keep this one for trying things out.
set -eu

method=POST
target=/v1/payments
user=alice
order="order-$(openssl rand -hex 8)"
body='{"order_no":"'$order'","amount":1999,"currency":"USD","method":"card"}'
key="pay-$order" # The same on every retry.

# New on every send, retries too.
timestamp="$(date +%s)000"
nonce=$(openssl rand -hex 16)
signature=$(printf '%s\n%s\n%s\n%s\n%s\n%s\n%s' "$method" "$target" "$timestamp" "$nonce" "$user" "$key" "$body" |
	openssl dgst -sha256 -hmac "$TOLLGATE_SECRET" | sed 's/^.* //')

curl --silent --show-error --fail-with-body --max-time 30 --write-out '\n' \
	--request "$method" "$TOLLGATE_URL$target" \
	--header "X-Key-Id: $TOLLGATE_KEY_ID" \
	--header "X-Timestamp: $timestamp" \
	--header "X-Nonce: $nonce" \
	--header "X-User: $user" \
	--header "Idempotency-Key: $key" \
	--header "X-Signature: $signature" \
	--header 'Content-Type: application/json' \
	--data-binary "$body"
