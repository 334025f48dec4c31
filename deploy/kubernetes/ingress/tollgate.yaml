# Two gateways and one cell of two instances, on your PostgreSQL and Redis. Replace each example.com,
# and add your channels: see docs/channels.md.

gateway:
  listen: ":8080"
  state_dir: /var/lib/tollgate/gateway
  # List the ingress controller's addresses here, or limits and risk rules will see its address as every caller's.
  # trusted_proxies: [10.0.0.0/16]
  routes:
    - path: /v1/
      limits: {per_user: 50/s shared}

admin:
  listen: ":9090"
  operators:
    - {name: admin, role: admin, token: "${file:/secrets/admin-token}"}

tokens:
  keys:
    - {alg: HS256, secret: "${file:/secrets/token-key}"}

merchants:
  - id: shop
    keys:
      - id: shop-server
        secret: ${file:/secrets/shop-key}
        server: true
        scopes: [payments:write, payments:read, refunds:write, accounts:write, accounts:read, holds:write, events:read]

# Keep a copy of this key apart from the backups. Without it the personal data in the books cannot be read.
encryption:
  master_keys: ["${file:/secrets/master-key}"]

audit:
  signing_key: ${file:/secrets/audit-key}

link:
  secret: ${file:/secrets/link}
  tls: {cert_file: /secrets/link.crt, key_file: /secrets/link.key}

# Without it, a request could be replayed once to each gateway.
redis:
  addresses: ["redis.example.com:6379"]
  password: ${file:/secrets/redis-password}
  tls: true
  peers: 2

# One address for each replica of the StatefulSet tollgate-cell.
cells:
  - name: cell-0
    instances: ["links://tollgate-cell-0.tollgate-cell:7000", "links://tollgate-cell-1.tollgate-cell:7000"]
    ca_file: /secrets/link.crt
    admin_listen: ":9090"
    database: postgres://tollgate:${file:/secrets/postgres-password}@postgres.example.com:5432/tollgate?sslmode=verify-full

payments:
  public_url: https://pay.example.com

log: {format: json}

# The delay lets the ingress controller drop a pod that is ending. With the timeout, it stays under terminationGracePeriodSeconds.
drain: {delay: 10s, timeout: 25s}
