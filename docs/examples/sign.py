#!/usr/bin/env python3
"""Makes one signed payment with Python's standard library.

Set TOLLGATE_URL, TOLLGATE_KEY_ID and TOLLGATE_SECRET to a server key's; `tollgate credentials` prints them.
"""

import hmac
import json
import os
import secrets
import sys
import time
import urllib.error
import urllib.request


def send(method, target, user, idempotency_key, body):
    """Sends a call once. To retry, call again with the same idempotency key."""
    timestamp, nonce = str(time.time_ns() // 1_000_000), secrets.token_hex(16)
    text = "\n".join([method, target, timestamp, nonce, user, idempotency_key, body])
    headers = {
        "X-Key-Id": os.environ["TOLLGATE_KEY_ID"],
        "X-Timestamp": timestamp,
        "X-Nonce": nonce,
        "X-User": user,
        "Idempotency-Key": idempotency_key,
        "X-Signature": hmac.new(os.environ["TOLLGATE_SECRET"].encode(), text.encode(), "sha256").hexdigest(),
        "Content-Type": "application/json",
    }
    request = urllib.request.Request(os.environ["TOLLGATE_URL"] + target, body.encode(), headers, method=method)
    with urllib.request.urlopen(request, timeout=30) as response:
        return response.read().decode()


order = "order-" + secrets.token_hex(8)
payment = {"order_no": order, "amount": 1999, "currency": "USD", "method": "card"}
try:
    print(send("POST", "/v1/payments", "alice", "pay-" + order, json.dumps(payment)))
except urllib.error.HTTPError as refusal:
    sys.exit(refusal.read().decode())
