# Made by tollgate up, with fresh secrets. Edits take effect as you save.
# docs/configuration.md lists every setting. Where a port is 0, up picks a free one; the simulator keeps its last if it can.

gateway:
  listen: "$LISTEN"
  access_log: 0 # 1 logs every request.
  routes:
    - path: /v1/
      limits: {per_user: 1000/s}

admin:
  listen: "$ADMIN_LISTEN"
  operators:
    - {name: admin, role: admin, token: $ADMIN_TOKEN, may_reveal: true}
    - {name: approver, role: finance, token: $APPROVER_TOKEN} # Nobody may approve their own proposal.

tokens:
  keys:
    - {alg: HS256, secret: $TOKEN_SECRET}

merchants:
  - id: shop
    keys:
      - id: shop-server
        secret: $SIGNING_SECRET
        server: true
        scopes: [payments:write, payments:read, refunds:write, accounts:write, accounts:read, holds:write, events:read]
    # webhooks:
    #   - {name: main, url: "http://127.0.0.1:3000/webhooks", secrets: [$WEBHOOK_SECRET]}

link:
  secret: $LINK_SECRET

# Without this key the personal data in the books cannot be read.
encryption:
  master_keys: [$MASTER_KEY]

audit:
  signing_key: $AUDIT_KEY
  ship_to: checkpoints

channels:
  - name: sim-a
    methods: [card]
    currencies: [CNY, USD, EUR, JPY]
    fee: {rate: 2%}
    timeouts: {pay: {total: 3s}}
    generic: {url: "http://127.0.0.1:0/sim-a", secret: $SIMULATOR_SECRET}
  - name: sim-b
    methods: [card]
    currencies: [CNY, USD, EUR, JPY]
    fee: {rate: 2.5%}
    timeouts: {pay: {total: 3s}}
    generic: {url: "http://127.0.0.1:0/sim-b", secret: $SIMULATOR_SECRET}
  # These give a page or a QR code, at which you can play the payer. Stripe needs a return_url.
  - name: sim-stripe
    methods: [stripe]
    currencies: [USD, EUR, JPY, KWD, ISK]
    fee: {rate: 2.9%, fixed: {USD: 30}}
    stripe: {url: "http://127.0.0.1:0/sim-stripe", api_key: $SIMULATOR_SECRET, webhook_secret: $SIMULATOR_SECRET}
  - name: sim-alipay
    methods: [alipay]
    currencies: [CNY]
    fee: {rate: 0.6%}
    alipay:
      url: "http://127.0.0.1:0/sim-alipay/gateway.do"
      app_id: "2021000000000000"
      private_key_file: simulator-keys/merchant.key
      alipay_public_key_file: simulator-keys/platform.pub
  - name: sim-wechat
    methods: [wechat]
    currencies: [CNY]
    fee: {rate: 0.6%}
    wechat:
      url: "http://127.0.0.1:0/sim-wechat"
      mch_id: "1900000000"
      app_id: wx0000000000000000
      private_key_file: simulator-keys/merchant.key
      cert_file: simulator-keys/merchant.crt
      api_v3_key: $API_V3_KEY

simulator:
  listen: 127.0.0.1:0
  secret: $SIMULATOR_SECRET
  keys: simulator-keys

# To grow, add a line and run: tollgate cells rebalance. To empty a cell, give it weight: 0 and run the same.
cells:
