# Read by the gateway, the cell and the simulator, which share one loopback. Edits take effect as you save.

gateway:
  listen: ":8080"
  state_dir: /var/lib/tollgate/gateway
  routes:
    - path: /v1/
      limits: {per_user: 1000/s shared}

admin:
  listen: ":9090"
  operators:
    - {name: admin, role: admin, token: "${file:/run/secrets/admin-token}"}

tokens:
  keys:
    - {alg: HS256, secret: "${file:/run/secrets/token-key}"}

merchants:
  - id: shop
    keys:
      - id: shop-server
        secret: ${file:/run/secrets/shop-key}
        server: true
        scopes: [payments:write, payments:read, refunds:write, accounts:write, accounts:read, holds:write, events:read]

# Keep a copy of this key apart from the backups. Without it the personal data in the books cannot be read.
encryption:
  master_keys: ["${file:/run/secrets/master-key}"]

audit:
  signing_key: ${file:/run/secrets/audit-key}

link:
  secret: ${file:/run/secrets/link}

redis:
  addresses: ["redis:6379"]
  password: ${file:/run/secrets/redis-password}
  tls: false # It is on Compose's own network.

cells:
  - name: cell-0
    instances: ["link://127.0.0.1:7000"]
    admin_listen: ":9091"
    database: postgres://tollgate:${file:/run/secrets/postgres-password}@postgres:5432/tollgate?sslmode=disable

payments:
  public_url: http://127.0.0.1:8080

channels:
  - name: sim-a
    methods: [card]
    currencies: [CNY, USD, EUR, JPY]
    fee: {rate: 2%}
    generic: {url: "http://127.0.0.1:7100/sim-a", secret: "${file:/run/secrets/simulator}"}
  - name: sim-b
    methods: [card]
    currencies: [CNY, USD, EUR, JPY]
    fee: {rate: 2.5%}
    generic: {url: "http://127.0.0.1:7100/sim-b", secret: "${file:/run/secrets/simulator}"}

simulator:
  listen: 127.0.0.1:7100
  secret: ${file:/run/secrets/simulator}
  books: /var/lib/tollgate/simulator.jsonl
