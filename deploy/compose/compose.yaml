# A gateway and a cell on PostgreSQL and Redis, with simulated channels. docs/deploying.md says how to start it.
name: tollgate

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-tollgate: &tollgate
  <<: *confined
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  network_mode: service:network
  tmpfs: [/tmp]
  stop_grace_period: 40s # Above drain.delay and drain.timeout together.
  secrets: [admin-token, audit-key, link, master-key, postgres-password, redis-password, shop-key, simulator, token-key]

services:
  # The simulator and an unencrypted link serve only loopback, so the three Tollgate processes share this container's.
  # It does nothing else, which lets each of them restart alone.
  network:
    <<: *confined
    image: registry.k8s.io/pause:3.10
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:9090:9090"]

  gateway:
    <<: *tollgate
    command: [gateway, --config, /etc/tollgate/tollgate.yaml]
    volumes: ["./config:/etc/tollgate:ro", "gateway:/var/lib/tollgate"]
    depends_on: [cell, redis]

  cell:
    <<: *tollgate
    command: [cell, --config, /etc/tollgate/tollgate.yaml]
    volumes: ["./config:/etc/tollgate:ro"]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_started}
      simulator: {condition: service_started}

  simulator:
    <<: *tollgate
    command: [simulator, --config, /etc/tollgate/tollgate.yaml]
    volumes: ["./config:/etc/tollgate:ro", "simulator:/var/lib/tollgate"]

  postgres:
    <<: *confined
    image: postgres:17
    user: postgres
    environment:
      POSTGRES_USER: tollgate
      POSTGRES_PASSWORD_FILE: /run/secrets/postgres-password
    secrets: [postgres-password]
    tmpfs: [/tmp, "/run/postgresql:mode=1777"]
    volumes: ["books:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, tollgate]
      interval: 2s
      retries: 30

  redis:
    <<: *confined
    image: redis:7
    user: redis
    secrets: [redis-password]
    # Its config comes by standard input, which keeps the password out of the list of processes.
    command:
      - bash
      - -c
      - exec redis-server - --save '' <<<"requirepass $$(cat /run/secrets/redis-password)"
    tmpfs: [/tmp]

volumes:
  books:
  gateway:
  simulator:

# Made by: ../secrets.sh config/tollgate.yaml secrets
secrets:
  admin-token: {file: secrets/admin-token}
  audit-key: {file: secrets/audit-key}
  link: {file: secrets/link}
  master-key: {file: secrets/master-key}
  postgres-password: {file: secrets/postgres-password}
  redis-password: {file: secrets/redis-password}
  shop-key: {file: secrets/shop-key}
  simulator: {file: secrets/simulator}
  token-key: {file: secrets/token-key}
