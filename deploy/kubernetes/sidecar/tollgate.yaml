# A gateway beside your service, which sends it charges on loopback. Replace each example.com: see docs/sidecar.md.

gateway:
  listen: 127.0.0.1:8080
  state_dir: /var/lib/tollgate/gateway
  routes:
    - {path: /charges/, auth: server, channels: [alpha, beta]}

admin:
  listen: ":9090"
  operators:
    - {name: admin, role: admin, token: "${file:/secrets/admin-token}"}

merchants:
  - id: shop
    keys:
      - {id: shop-server, secret: "${file:/secrets/shop-key}", server: true}

# Without it, a retry that is made by another pod could be charged at a second channel.
redis:
  addresses: ["redis.example.com:6379"]
  password: ${file:/secrets/redis-password}
  tls: true
  peers: 2

channels:
  - {name: alpha, methods: [card], currencies: [USD], fee: {rate: 2.9%}, http: {url: "https://alpha.example.com"}}
  - {name: beta, methods: [card], currencies: [USD], fee: {rate: 3.1%}, http: {url: "https://beta.example.com"}}

log: {format: json}
