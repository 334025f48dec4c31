openapi: 3.0.3
info:
  title: Tollgate
  version: "1"
  description: |
    The merchants' API. `docs/command-line.md` lists the operators'.

    ## Signing

    A merchant signs every call. A user is named by a JWT or, from a key marked `server: true`, by `X-User`.
    `X-Signature` is the hex HMAC-SHA256, keyed with the secret's bytes, of:

        METHOD \n raw request target \n X-Timestamp \n X-Nonce \n user \n Idempotency-Key \n body

    `user` is the token's user or `X-User`; if both are sent they must agree. An absent user, key or body is empty.
    `docs/examples/` signs a payment in shell, Python and Node.

    ## Who sees what

    Each call needs its `x-scope`, from the key and from the token if there is one. Those marked `x-needs-user` need a user.
    A call that names a user sees only that user's objects. A server key may leave the user out, to reach any of its
    merchant's objects by id and for merchant-wide lists. Those need every cell, and get 503 while one is missing.
    Another user's or merchant's object is a 404.

    ## Requests

    A field or query parameter that is unknown, repeated or in another case is refused. Amounts are JSON integers,
    with no quotes, fraction or exponent. Every answer has an `X-Request-Id`, which is passed on to the channel
    with the trace of any `traceparent` header. `X-Device-Id` names the user's device to the risk checks, and must match a
    token's `device_id` claim.

    ## Retries

    Send the same `Idempotency-Key` with a new timestamp, nonce and signature. A repeat with the same method, path and
    content answers 200 with the object as it now stands, also while the first is still running. A 422 or a
    `risk_blocked` is stored under its key too. Keys belong to (merchant, user), and never expire.

    ## Webhooks

    Each `Event` is POSTed to the merchant's configured endpoints, signed as Standard Webhooks specifies, with the headers
    `webhook-id` (the event's id), `webhook-timestamp` and `webhook-signature`. Answer 2xx; anything else is retried for
    about three days. Events can come twice and out of order: drop ids already seen, and keep the highest `data.version`.
servers:
  - url: /
security:
  - {KeyId: [], Timestamp: [], Nonce: [], Signature: [], Token: []}
  - {KeyId: [], Timestamp: [], Nonce: [], Signature: [], User: []}
  - {KeyId: [], Timestamp: [], Nonce: [], Signature: []}

paths:
  /v1/payments:
    post:
      operationId: createPayment
      tags: [Payments]
      summary: Take a payment
      description: >-
        An order has one open or paid payment at a time: another gets `order_in_progress` or `order_already_paid`.
        Also refused with `no_channel`, or for the method `balance` with `insufficient_funds`.
      x-scope: payments:write
      x-needs-user: true
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/PaymentRequest"}}}
      responses:
        "201":
          description: The payment, whatever its status. A decline is `failed`.
          content: {application/json: {schema: {$ref: "#/components/schemas/Payment"}}}
        "200":
          description: A repeat. The object as it now stands.
          headers: {Idempotent-Replayed: {$ref: "#/components/headers/Replayed"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Payment"}}}
        4XX: {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}
    get:
      operationId: listPayments
      tags: [Payments]
      summary: List payments, newest first
      description: >-
        The user's or, with no user, the merchant's.
      x-scope: payments:read
      parameters:
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Limit"
        - {name: order_no, in: query, description: Only this order's., schema: {$ref: "#/components/schemas/OrderNo"}}
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/PaymentList"}}}
        4XX: {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /v1/payments/{id}:
    get:
      operationId: getPayment
      tags: [Payments]
      summary: Read a payment
      x-scope: payments:read
      parameters:
        - $ref: "#/components/parameters/Id"
      responses:
        "200":
          description: The payment.
          content: {application/json: {schema: {$ref: "#/components/schemas/Payment"}}}
        4XX: {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /v1/payments/{id}/close:
    post:
      operationId: closePayment
      tags: [Payments]
      summary: Close a payment that is not paid
      description: >-
        Closes it at the channel first. One that has succeeded gets `invalid_state`.
        Money that arrives after a close is refunded in full, with the event `payment.surplus`.
      x-scope: payments:write
      parameters:
        - $ref: "#/components/parameters/Id"
      responses:
        "200":
          description: The payment is closed, or had failed.
          content: {application/json: {schema: {$ref: "#/components/schemas/Payment"}}}
        "202":
          description: The channel has not confirmed yet. Tollgate goes on closing it.
          content: {application/json: {schema: {$ref: "#/components/schemas/Payment"}}}
        4XX: {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /v1/payments/{id}/refunds:
    post:
      operationId: createRefund
      tags: [Refunds]
      summary: Refund some or all of a payment
      description: >-
        Refunds under way count against the payment's amount (`refund_exceeds_payment`). A payment that has not
        succeeded gets `invalid_state`. Refunding a top-up first holds the amount in the wallet, or gets
        `insufficient_funds`. The idempotency key belongs to the payment's user.
      x-scope: refunds:write
      parameters:
        - $ref: "#/components/parameters/Id"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/RefundRequest"}}}
      responses:
        "201":
          description: The refund, whatever its status.
          content: {application/json: {schema: {$ref: "#/components/schemas/Refund"}}}
        "200":
          description: A repeat. The object as it now stands.
          headers: {Idempotent-Replayed: {$ref: "#/components/headers/Replayed"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Refund"}}}
        4XX: {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}
    get:
      operationId: listRefunds
      tags: [Refunds]
      summary: List a payment's refunds, newest first
      x-scope: payments:read
      parameters:
        - $ref: "#/components/parameters/Id"
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/RefundList"}}}
        4XX: {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /v1/refunds/{id}:
    get:
      operationId: getRefund
      tags: [Refunds]
      summary: Read a refund
      x-scope: payments:read
      parameters:
        - $ref: "#/components/parameters/Id"
      responses:
        "200":
          description: The refund.
          content: {application/json: {schema: {$ref: "#/components/schemas/Refund"}}}
        4XX: {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /v1/methods:
    get:
      operationId: listMethods
      tags: [Payments]
      summary: List the methods that can take a payment now
      description: >-
        Includes `balance` if the user's wallet can pay it.
      x-scope: payments:read
      parameters:
        - {name: amount, in: query, required: true, schema: {$ref: "#/components/schemas/Amount"}}
        - {name: currency, in: query, required: true, schema: {$ref: "#/components/schemas/Currency"}}
      responses:
        "200":
          description: All of them.
          content: {application/json: {schema: {$ref: "#/components/schemas/MethodList"}}}
        4XX: {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /v1/topups:
    post:
      operationId: createTopup
      tags: [Wallets]
      summary: Take a payment that credits the user's wallet
      description: >-
        `order_no` defaults to the payment's id, and comes back after `topup:`, so that a top-up cannot
        pass for the payment of an order. The method cannot be `balance`.
      x-scope: payments:write
      x-needs-user: true
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/TopupRequest"}}}
      responses:
        "201":
          description: The payment, with the purpose `topup`.
          content: {application/json: {schema: {$ref: "#/components/schemas/Payment"}}}
        "200":
          description: A repeat. The object as it now stands.
          headers: {Idempotent-Replayed: {$ref: "#/components/headers/Replayed"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Payment"}}}
        4XX: {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /v1/balances:
    get:
      operationId: listBalances
      tags: [Wallets]
      summary: Read balances
      description: >-
        The user's wallet or, with no user, what the merchant has earned.
      x-scope: accounts:read
      responses:
        "200":
          description: One for each currency in use.
          content: {application/json: {schema: {$ref: "#/components/schemas/BalanceList"}}}
        4XX: {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /v1/settlements:
    get:
      operationId: listSettlements
      tags: [Wallets]
      summary: List the merchant's settlements, newest first
      description: For a server key. A call that names a user gets `forbidden`.
      x-scope: accounts:read
      parameters:
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/SettlementList"}}}
        4XX: {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /v1/entries:
    get:
      operationId: listEntries
      tags: [Wallets]
      summary: Read the user's statement, newest first
      x-scope: accounts:read
      x-needs-user: true
      parameters:
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/EntryList"}}}
        4XX: {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /v1/transfers:
    post:
      operationId: createTransfer
      tags: [Wallets]
      summary: Move wallet money to another user
      description: >-
        Refused with `insufficient_funds`. If another cell serves `to_user`, the transfer is `processing` until that cell
        answers, and has `failed`, with the money back, if the receiving wallet is closed.
      x-scope: accounts:write
      x-needs-user: true
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/TransferRequest"}}}
      responses:
        "201":
          description: The transfer.
          content: {application/json: {schema: {$ref: "#/components/schemas/Transfer"}}}
        "200":
          description: A repeat. The object as it now stands.
          headers: {Idempotent-Replayed: {$ref: "#/components/headers/Replayed"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Transfer"}}}
        4XX: {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /v1/transfers/{id}:
    get:
      operationId: getTransfer
      tags: [Wallets]
      summary: Read a transfer
      description: >-
        A user sees those that the user sent.
      x-scope: accounts:read
      parameters:
        - $ref: "#/components/parameters/Id"
      responses:
        "200":
          description: The transfer.
          content: {application/json: {schema: {$ref: "#/components/schemas/Transfer"}}}
        4XX: {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /v1/holds/{name}:
    put:
      operationId: tryHold
      tags: [Holds]
      summary: Set wallet money aside
      description: >-
        Idempotent by name. Another amount or currency gets `idempotency_key_reused`, and a try after a cancel
        gets `invalid_state`. A try refused with `insufficient_funds` stays refused.
      x-scope: holds:write
      x-needs-user: true
      parameters:
        - $ref: "#/components/parameters/HoldName"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/HoldRequest"}}}
      responses:
        "201":
          description: The hold.
          content: {application/json: {schema: {$ref: "#/components/schemas/Hold"}}}
        "200":
          description: A repeat. The object as it now stands.
          headers: {Idempotent-Replayed: {$ref: "#/components/headers/Replayed"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Hold"}}}
        4XX: {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}
    get:
      operationId: getHold
      tags: [Holds]
      summary: Read a hold
      x-scope: accounts:read
      x-needs-user: true
      parameters:
        - $ref: "#/components/parameters/HoldName"
      responses:
        "200":
          description: The hold.
          content: {application/json: {schema: {$ref: "#/components/schemas/Hold"}}}
        4XX: {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /v1/holds/{name}/confirm:
    post:
      operationId: confirmHold
      tags: [Holds]
      summary: Pay the merchant from a hold
      description: >-
        Frees whatever is not confirmed. A hold that is cancelled, expired, or confirmed for another amount
        gets `invalid_state`.
      x-scope: holds:write
      x-needs-user: true
      parameters:
        - $ref: "#/components/parameters/HoldName"
      requestBody:
        required: false
        content: {application/json: {schema: {$ref: "#/components/schemas/ConfirmRequest"}}}
      responses:
        "200":
          description: The hold.
          headers: {Idempotent-Replayed: {$ref: "#/components/headers/MaybeReplayed"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Hold"}}}
        4XX: {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /v1/holds/{name}/cancel:
    post:
      operationId: cancelHold
      tags: [Holds]
      summary: Free a hold's money
      description: >-
        A cancel with no try is recorded, and bars that try. A confirmed hold gets `invalid_state`.
      x-scope: holds:write
      x-needs-user: true
      parameters:
        - $ref: "#/components/parameters/HoldName"
      responses:
        "200":
          description: The hold.
          headers: {Idempotent-Replayed: {$ref: "#/components/headers/MaybeReplayed"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Hold"}}}
        4XX: {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /v1/events:
    get:
      operationId: listEvents
      tags: [Events]
      summary: Read the events after a cursor
      description: >-
        The user's or, with no user, the merchant's; from the first, with no cursor. None is ever skipped.
        One user's events come oldest first; there is no order between users. A cursor from before a restore is refused.
      x-scope: events:read
      parameters:
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page, which can be empty while `has_more` is true.
          content: {application/json: {schema: {$ref: "#/components/schemas/EventList"}}}
        4XX: {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /v1/callbacks/{channel}:
    post:
      operationId: channelCallback
      tags: [Channels]
      summary: Take a channel's notice
      description: >-
        For channels only. The signature, the body and the answer are those of the channel's protocol.
      security: []
      parameters:
        - {name: channel, in: path, required: true, description: Its name in the config., schema: {type: string}}
        - {name: Channel-Signature, in: header, description: The generic protocol's signature., schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json: {schema: {type: object}}
          application/x-www-form-urlencoded: {schema: {type: object, description: Alipay's.}}
      responses:
        "200":
          description: The notice is on disk, whether or not it fits a payment.
          content:
            application/json: {schema: {type: object}}
            text/plain: {schema: {type: string, description: Alipay's.}}
        4XX: {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

components:
  securitySchemes:
    KeyId: {type: apiKey, in: header, name: X-Key-Id, description: "Names the signing key, and so the merchant."}
    Timestamp: {type: apiKey, in: header, name: X-Timestamp, description: "Unix milliseconds, within 60 s of the gateway's clock."}
    Nonce: {type: apiKey, in: header, name: X-Nonce, description: "16 to 64 printable ASCII characters, new on every send."}
    Signature: {type: apiKey, in: header, name: X-Signature, description: See Signing.}
    Token: {type: http, scheme: bearer, bearerFormat: JWT, description: "The user is `sub` unless configured; `scope` is space-separated."}
    User: {type: apiKey, in: header, name: X-User, description: "In place of a token, from a server key only."}

  parameters:
    Id: {name: id, in: path, required: true, schema: {type: string}}
    HoldName: {name: name, in: path, required: true, description: "Chosen by the caller, with no slash.", schema: {$ref: "#/components/schemas/Label"}}
    IdempotencyKey: {name: Idempotency-Key, in: header, required: true, description: The same on every retry., schema: {type: string, minLength: 1, maxLength: 255}}
    Cursor: {name: cursor, in: query, description: The `next_cursor` of the page before., schema: {type: string}}
    Limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 200, default: 50}}

  headers:
    Replayed: {required: true, description: This call had been made before., schema: {type: string, enum: ["true"]}}
    MaybeReplayed: {description: Present if this call had been made before., schema: {type: string, enum: ["true"]}}

  responses:
    Problem:
      description: A refusal or a failure. `ErrorCode` lists them.
      headers:
        X-Request-Id: {required: true, schema: {type: string}}
        Retry-After: {description: "Seconds to wait, with 429 and 503.", schema: {type: integer, minimum: 1}}
        Idempotent-Replayed: {$ref: "#/components/headers/MaybeReplayed"}
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}

  schemas:
    Amount: {type: integer, format: int64, minimum: 1, maximum: 1000000000000000, description: Minor units.}
    Currency: {type: string, pattern: "^[A-Z]{3}$", description: An ISO 4217 code.}
    Label: {type: string, minLength: 1, maxLength: 128, description: "The caller's own name for something, with no control character."}
    OrderNo: {type: string, minLength: 1, maxLength: 134, description: "The caller's label for an order; a top-up's comes after `topup:`."}
    Time: {type: string, format: date-time, description: "UTC, to the millisecond."}
    Version: {type: integer, format: int64, minimum: 1, description: Rises with each change to the object.}
    Metadata:
      description: Passed to the channel. Keys have up to 64 characters.
      type: object
      maxProperties: 50
      additionalProperties: {type: string, maxLength: 500}
    EventType:
      type: string
      enum: [payment.requires_action, payment.succeeded, payment.failed, payment.closed, payment.surplus,
        refund.processing, refund.succeeded, refund.failed, hold.held, hold.confirmed, hold.cancelled,
        transfer.sent, transfer.received, transfer.failed, adjustment.posted, settlement.created]
    ErrorCode:
      description: |
        | Status | Codes | Notes |
        |---|---|---|
        | 400 | `invalid_request`, `idempotency_key_required` | `detail` names the field |
        | 401 | `invalid_token`, `invalid_signature`, `stale_timestamp` | |
        | 403 | `forbidden` | A scope is missing, or the credentials disagree |
        | 403 | `risk_blocked` | Stored under the key |
        | 403 | `step_up_required` | `WWW-Authenticate` says what the user's next token must show (RFC 9470); keep the key |
        | 404, 405 | `not_found`, `method_not_allowed` | |
        | 408 | `request_timeout` | The request came too slowly |
        | 409 | `replayed_nonce`, `invalid_state`, `order_already_paid`, `order_in_progress` | |
        | 413, 431 | `body_too_large`, `headers_too_large` | Over 1 MiB and 16 KiB, unless configured |
        | 422 | `idempotency_key_reused`, `insufficient_funds`, `refund_exceeds_payment`, `no_channel` | |
        | 429, 503 | `rate_limited`, `overloaded`, `unavailable` | This send did nothing; keep the key |
        | 502, 504 | `outcome_unknown` | Work may have begun; resend with the same key |
      type: string
      enum: [invalid_request, idempotency_key_required, invalid_token, invalid_signature, stale_timestamp, forbidden, risk_blocked, step_up_required,
        not_found, method_not_allowed, request_timeout, replayed_nonce, invalid_state, order_already_paid,
        order_in_progress, body_too_large, headers_too_large, idempotency_key_reused, insufficient_funds,
        refund_exceeds_payment, no_channel, rate_limited, overloaded, unavailable, outcome_unknown]
    PaymentRequest:
      type: object
      additionalProperties: false
      required: [order_no, amount, currency, method]
      properties:
        order_no: {$ref: "#/components/schemas/Label"}
        amount: {$ref: "#/components/schemas/Amount"}
        currency: {$ref: "#/components/schemas/Currency"}
        method: {type: string, description: "`card`, `alipay`, `wechat`, `balance`, or any name that a channel lists."}
        description: {type: string, maxLength: 1000}
        metadata: {$ref: "#/components/schemas/Metadata"}
        expires_in: {type: integer, minimum: 1, maximum: 604800, description: "Seconds. The default is 30 minutes, unless configured."}
        return_url: {type: string, maxLength: 2048, description: "Where the channel sends the payer afterwards."}
        payment_token: {type: string, maxLength: 2048, description: "The channel's token for the payer's card or account. Never a card number."}
        payer: {$ref: "#/components/schemas/Payer"}
    TopupRequest:
      type: object
      additionalProperties: false
      required: [amount, currency, method]
      properties:
        order_no: {$ref: "#/components/schemas/Label"}
        amount: {$ref: "#/components/schemas/Amount"}
        currency: {$ref: "#/components/schemas/Currency"}
        method: {type: string, description: "`card`, `alipay`, `wechat`, or any name that a channel lists."}
        description: {type: string, maxLength: 1000}
        metadata: {$ref: "#/components/schemas/Metadata"}
        expires_in: {type: integer, minimum: 1, maximum: 604800, description: "Seconds. The default is 30 minutes, unless configured."}
        return_url: {type: string, maxLength: 2048, description: "Where the channel sends the payer afterwards."}
        payment_token: {type: string, maxLength: 2048, description: "The channel's token for the payer's card or account. Never a card number."}
        payer: {$ref: "#/components/schemas/Payer"}
    RefundRequest:
      type: object
      additionalProperties: false
      required: [amount]
      properties:
        amount: {$ref: "#/components/schemas/Amount"}
    TransferRequest:
      type: object
      additionalProperties: false
      required: [to_user, amount, currency]
      properties:
        to_user: {type: string, description: "Another user of this merchant."}
        amount: {$ref: "#/components/schemas/Amount"}
        currency: {$ref: "#/components/schemas/Currency"}
    HoldRequest:
      type: object
      additionalProperties: false
      required: [amount, currency]
      properties:
        amount: {$ref: "#/components/schemas/Amount"}
        currency: {$ref: "#/components/schemas/Currency"}
        expires_in: {type: integer, minimum: 1, maximum: 2592000, description: "Seconds. The default is 30 minutes, unless configured."}
    ConfirmRequest:
      description: With no amount, all of the hold. A null amount is refused.
      type: object
      additionalProperties: false
      properties:
        amount: {$ref: "#/components/schemas/Amount"}
    Payment:
      type: object
      additionalProperties: false
      required: [id, status, amount, currency, amount_refunded, order_no, user, purpose, method, channel, next_action, attempts, version, created_at, updated_at, expires_at]
      properties:
        id: {type: string, pattern: "^pay_[0-9a-z]{26}$"}
        status: {type: string, enum: [processing, requires_action, succeeded, failed, closed], description: "`processing` means that the outcome is not known yet. The last three are final."}
        reason: {type: string, description: "Why it failed or closed."}
        amount: {$ref: "#/components/schemas/Amount"}
        currency: {$ref: "#/components/schemas/Currency"}
        amount_refunded: {type: integer, format: int64, minimum: 0, description: "In refunds that have succeeded, surplus aside."}
        order_no: {$ref: "#/components/schemas/OrderNo"}
        user: {type: string}
        purpose: {type: string, enum: [order, topup]}
        method: {type: string}
        channel: {type: string, description: "That of the latest attempt. Empty for the method `balance`."}
        next_action: {$ref: "#/components/schemas/Action"}
        payer: {$ref: "#/components/schemas/Payer"}
        attempts: {type: array, items: {$ref: "#/components/schemas/Attempt"}, description: "Oldest first."}
        description: {type: string}
        metadata: {$ref: "#/components/schemas/Metadata"}
        version: {$ref: "#/components/schemas/Version"}
        created_at: {$ref: "#/components/schemas/Time"}
        updated_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/Time"}
    Payer:
      description: Who pays. It is stored encrypted, and comes back masked.
      type: object
      additionalProperties: false
      properties:
        name: {type: string, maxLength: 200}
        email: {type: string, maxLength: 254}
        phone: {type: string, maxLength: 32}
        ip: {type: string, maxLength: 45, description: "Of the payer's browser. WeChat Pay's H5 needs it."}
    Action:
      description: What the payer must do. Null unless the status is `requires_action`.
      type: object
      nullable: true
      additionalProperties: false
      required: [type, url]
      properties:
        type: {type: string, enum: [redirect, qr_code]}
        url: {type: string, description: "The page to open, or the text of the code."}
    Attempt:
      description: A payment at one channel.
      type: object
      additionalProperties: false
      required: [channel, chosen, reference, outcome]
      properties:
        channel: {type: string}
        chosen: {type: string, description: "Why this channel, in a few words that are for people."}
        reference: {type: string, description: "Tollgate's id for it, as the channel has it."}
        outcome: {type: string, enum: [succeeded, declined, pending, closed, not_found, refused, not_sent, unknown]}
        channel_id: {type: string, description: "The channel's own id for it."}
        reason: {type: string}
        surplus: {type: boolean, description: "It took money that the payment no longer wanted."}
    Refund:
      type: object
      additionalProperties: false
      required: [id, status, payment_id, amount, currency, user, version, created_at, updated_at]
      properties:
        id: {type: string, pattern: "^ref_[0-9a-z]{26}$"}
        status: {type: string, enum: [processing, succeeded, failed], description: "One that has succeeded can still fail, if the payer's bank sends it back."}
        reason: {type: string, description: "Why it failed."}
        payment_id: {type: string}
        amount: {$ref: "#/components/schemas/Amount"}
        currency: {$ref: "#/components/schemas/Currency"}
        user: {type: string}
        surplus: {type: boolean, description: "Tollgate began it, to return surplus."}
        version: {$ref: "#/components/schemas/Version"}
        created_at: {$ref: "#/components/schemas/Time"}
        updated_at: {$ref: "#/components/schemas/Time"}
    Transfer:
      type: object
      additionalProperties: false
      required: [id, status, user, to_user, amount, currency, version, created_at]
      properties:
        id: {type: string, pattern: "^trf_[0-9a-z]{26}$"}
        status: {type: string, enum: [processing, succeeded, failed]}
        reason: {type: string, description: "Why it failed."}
        user: {type: string, description: "The sender."}
        to_user: {type: string}
        amount: {$ref: "#/components/schemas/Amount"}
        currency: {$ref: "#/components/schemas/Currency"}
        version: {$ref: "#/components/schemas/Version"}
        created_at: {$ref: "#/components/schemas/Time"}
    Hold:
      description: One that was cancelled before its try has the amount 0, and no currency or expiry.
      type: object
      additionalProperties: false
      required: [id, name, status, amount, amount_confirmed, user, version, created_at]
      properties:
        id: {type: string, pattern: "^hld_[0-9a-z]{26}$"}
        name: {$ref: "#/components/schemas/Label"}
        status: {type: string, enum: [held, confirmed, cancelled]}
        reason: {type: string, description: "Why it is cancelled: `requested`, `expired`, or the code that refused its try."}
        amount: {type: integer, format: int64, minimum: 0}
        currency: {$ref: "#/components/schemas/Currency"}
        amount_confirmed: {type: integer, format: int64, minimum: 0}
        user: {type: string}
        version: {$ref: "#/components/schemas/Version"}
        created_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/Time"}
    Balance:
      type: object
      additionalProperties: false
      required: [currency, available, held]
      properties:
        currency: {$ref: "#/components/schemas/Currency"}
        available: {type: integer, format: int64, description: "A wallet's: free to spend. A merchant's: all that it has earned, which is pending + payable."}
        held: {type: integer, format: int64, description: "A wallet's: in holds, and refunds of top-ups under way. A merchant's: surplus owed to payers."}
        pending: {type: integer, format: int64, description: "A merchant's only: earned since the last day that was settled."}
        payable: {type: integer, format: int64, description: "A merchant's only: the net of all its settlements."}
    Settlement:
      description: One day in one currency. Its net, which may be negative, has moved from pending to payable.
      type: object
      additionalProperties: false
      required: [id, merchant, currency, day, gross, refunds, fees, adjustments, net, entries, created_at]
      properties:
        id: {type: string, pattern: "^stl_[0-9a-z]{26}$"}
        merchant: {type: string}
        currency: {$ref: "#/components/schemas/Currency"}
        day: {type: string, format: date}
        gross: {type: integer, format: int64, description: "Payments for orders, and confirmed holds."}
        refunds: {type: integer, format: int64}
        fees: {type: integer, format: int64, description: "The channels', less those given back."}
        adjustments: {type: integer, format: int64}
        net: {type: integer, format: int64, description: "gross − refunds − fees + adjustments."}
        entries: {type: integer, format: int64, description: "How many entries it sums."}
        created_at: {$ref: "#/components/schemas/Time"}
    Adjustment:
      description: A correction from reconciling with a channel. The merchant gains amount − fee; either may be negative.
      type: object
      additionalProperties: false
      required: [case_id, channel, amount, fee, currency]
      properties:
        case_id: {type: string, pattern: "^cas_[0-9a-z]{26}$"}
        payment_id: {type: string}
        channel: {type: string}
        amount: {type: integer, format: int64}
        fee: {type: integer, format: int64}
        currency: {$ref: "#/components/schemas/Currency"}
    Entry:
      description: One change to a wallet. Its id and type are those of its event.
      type: object
      additionalProperties: false
      required: [id, type, object_id, currency, amount, amount_held, available, held, created_at]
      properties:
        id: {type: string, pattern: "^evt_[0-9a-z]{26}$"}
        type: {$ref: "#/components/schemas/EventType"}
        object_id: {type: string}
        currency: {$ref: "#/components/schemas/Currency"}
        amount: {type: integer, format: int64, description: "Added to the available balance; negative if taken."}
        amount_held: {type: integer, format: int64, description: "Added to the held balance; negative if taken."}
        available: {type: integer, format: int64, description: "After this entry."}
        held: {type: integer, format: int64, description: "After this entry."}
        created_at: {$ref: "#/components/schemas/Time"}
    Event:
      description: An item of the feed, and the body of a webhook.
      type: object
      additionalProperties: false
      required: [id, type, timestamp, user, data]
      properties:
        id: {type: string, pattern: "^evt_[0-9a-z]{26}$"}
        type: {$ref: "#/components/schemas/EventType"}
        timestamp: {$ref: "#/components/schemas/Time"}
        user: {type: string, description: "Empty if the event is the merchant's own, such as a settlement."}
        data:
          description: The object that the type names, as it then stood.
          oneOf:
            - $ref: "#/components/schemas/Payment"
            - $ref: "#/components/schemas/Refund"
            - $ref: "#/components/schemas/Hold"
            - $ref: "#/components/schemas/Transfer"
            - $ref: "#/components/schemas/Adjustment"
            - $ref: "#/components/schemas/Settlement"
    SettlementList:
      type: object
      additionalProperties: false
      required: [data, next_cursor]
      properties:
        data: {type: array, items: {$ref: "#/components/schemas/Settlement"}}
        next_cursor: {type: string, nullable: true, description: "Null on the last page."}
    PaymentList:
      type: object
      additionalProperties: false
      required: [data, next_cursor]
      properties:
        data: {type: array, items: {$ref: "#/components/schemas/Payment"}}
        next_cursor: {type: string, nullable: true, description: "Null on the last page."}
    RefundList:
      type: object
      additionalProperties: false
      required: [data, next_cursor]
      properties:
        data: {type: array, items: {$ref: "#/components/schemas/Refund"}}
        next_cursor: {type: string, nullable: true, description: "Null on the last page."}
    EntryList:
      type: object
      additionalProperties: false
      required: [data, next_cursor]
      properties:
        data: {type: array, items: {$ref: "#/components/schemas/Entry"}}
        next_cursor: {type: string, nullable: true, description: "Null on the last page."}
    BalanceList:
      type: object
      additionalProperties: false
      required: [data, next_cursor]
      properties:
        data: {type: array, items: {$ref: "#/components/schemas/Balance"}}
        next_cursor: {type: string, nullable: true, description: "Null on the last page."}
    MethodList:
      type: object
      additionalProperties: false
      required: [data, next_cursor]
      properties:
        data: {type: array, items: {type: string}}
        next_cursor: {type: string, nullable: true, description: "Null on the last page."}
    EventList:
      type: object
      additionalProperties: false
      required: [data, next_cursor, has_more]
      properties:
        data: {type: array, items: {$ref: "#/components/schemas/Event"}}
        next_cursor: {type: string, description: "Always given. Ask again with it, now or later."}
        has_more: {type: boolean}
    Problem:
      type: object
      additionalProperties: false
      required: [title, status, code, detail, retryable, request_id]
      properties:
        title: {type: string, description: "The status in words."}
        status: {type: integer}
        code: {$ref: "#/components/schemas/ErrorCode"}
        detail: {type: string, description: "What to mend. For people: it can change."}
        retryable: {type: boolean, description: "The same call, signed afresh with the same key, may succeed."}
        request_id: {type: string}
