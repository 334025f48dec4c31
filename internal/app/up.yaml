# Made by tollgate up, with fresh secrets. Edits take effect as you save.
# docs/configuration.md lists every setting. Where a port is 0, up picks a free one at each start.

gateway:
  listen: "$LISTEN"
  access_log: 0 # 1 logs every request.
  routes:
    - path: /v1/
      limits: {per_user: 1000/s}

admin:
  listen: "$ADMIN_LISTEN"
  operators:
    - {name: admin, role: admin, token: $ADMIN_TOKEN}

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

simulator:
  listen: 127.0.0.1:0
  secret: $SIMULATOR_SECRET

# To grow, add a line and run: tollgate cells rebalance. To empty a cell, give it weight: 0 and run the same.
cells:
