#!/usr/bin/env node
// Makes one signed payment with the standard library of Node 18 or later.
// Set TOLLGATE_URL, TOLLGATE_KEY_ID and TOLLGATE_SECRET to a server key's; `tollgate credentials` prints them.
import { createHmac, randomUUID } from "node:crypto";

const { TOLLGATE_URL, TOLLGATE_KEY_ID, TOLLGATE_SECRET } = process.env;

// Sends a call once. To retry, call again with the same idempotency key.
function send(method, target, user, idempotencyKey, body) {
  const timestamp = String(Date.now());
  const nonce = randomUUID();
  const text = [method, target, timestamp, nonce, user, idempotencyKey, body].join("\n");
  const headers = {
    "X-Key-Id": TOLLGATE_KEY_ID,
    "X-Timestamp": timestamp,
    "X-Nonce": nonce,
    "X-User": user,
    "Idempotency-Key": idempotencyKey,
    "X-Signature": createHmac("sha256", TOLLGATE_SECRET).update(text).digest("hex"),
    "Content-Type": "application/json",
  };
  return fetch(TOLLGATE_URL + target, { method, headers, body, redirect: "error", signal: AbortSignal.timeout(30_000) });
}

const order = `order-${randomUUID()}`;
const payment = { order_no: order, amount: 1999, currency: "USD", method: "card" };
const response = await send("POST", "/v1/payments", "alice", `pay-${order}`, JSON.stringify(payment));
console.log(await response.text());
process.exitCode = response.ok ? 0 : 1;
