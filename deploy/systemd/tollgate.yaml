# A gateway and one SQLite cell on one machine. Add your channels and payments.public_url: see docs/channels.md.

gateway:
  listen: 127.0.0.1:8080 # Set tls before you open this to other machines.
  state_dir: /var/lib/tollgate/gateway
  routes:
    - path: /v1/
      limits: {per_user: 50/s}

admin:
  listen: 127.0.0.1:9090
  operators:
    - {name: admin, role: admin, token: "${file:secrets/admin-token}"}

tokens:
  keys:
    - {alg: HS256, secret: "${file:secrets/token-key}"}

merchants:
  - id: shop
    keys:
      - id: shop-server
        secret: ${file:secrets/shop-key}
        server: true
        scopes: [payments:write, payments:read, refunds:write, accounts:write, accounts:read, holds:write, events:read]

# Keep a copy of this key apart from the backups. Without it the personal data in the books cannot be read.
encryption:
  master_keys: ["${file:secrets/master-key}"]

audit:
  signing_key: ${file:secrets/audit-key}

link:
  secret: ${file:secrets/link}

cells:
  - name: cell-0
    instances: ["link://127.0.0.1:7000"]
    admin_listen: 127.0.0.1:9091
    database: /var/lib/tollgate/cells/cell-0/books.db
    pid_file: /var/lib/tollgate/cells/cell-0/cell.pid
