version: "2"

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, exhaustive, gocritic, misspell, nolintlint, revive, rowserrcheck, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    depguard:
      # Each layer imports only those above it; docs/architecture.md has the table. Tests may reach down.
      rules:
        words:
          files: ["**/internal/{chart,clock,conf,heap,id,link,money,outbound,problem,redis,rsakey,sign,sock,statefile}/*.go", "!$test"]
          deny: [{pkg: tollgate/breaker}, {pkg: tollgate/limiter}, {pkg: tollgate/router}, {pkg: tollgate/channels}, {pkg: tollgate/internal/cluster}, {pkg: tollgate/gateway}, {pkg: tollgate/payments}, {pkg: tollgate/internal/admin}, {pkg: tollgate/internal/app}, {pkg: tollgate/bench}]
        breaker:
          files: ["${base-path}/breaker/**", "!$test"]
          deny: [{pkg: tollgate/limiter}, {pkg: tollgate/router}, {pkg: tollgate/channels}, {pkg: tollgate/internal/cluster}, {pkg: tollgate/gateway}, {pkg: tollgate/payments}, {pkg: tollgate/internal/admin}, {pkg: tollgate/internal/app}, {pkg: tollgate/bench}]
        limiter:
          files: ["${base-path}/limiter/**", "!$test"]
          deny: [{pkg: tollgate/router}, {pkg: tollgate/channels}, {pkg: tollgate/internal/cluster}, {pkg: tollgate/gateway}, {pkg: tollgate/payments}, {pkg: tollgate/internal/admin}, {pkg: tollgate/internal/app}, {pkg: tollgate/bench}]
        router:
          files: ["${base-path}/router/**", "!$test"]
          deny: [{pkg: tollgate/channels}, {pkg: tollgate/internal/cluster}, {pkg: tollgate/gateway}, {pkg: tollgate/payments}, {pkg: tollgate/internal/admin}, {pkg: tollgate/internal/app}, {pkg: tollgate/bench}]
        channels:
          files: ["${base-path}/channels/**", "!$test"]
          deny: [{pkg: tollgate/channels/}, {pkg: tollgate/internal/cluster}, {pkg: tollgate/gateway}, {pkg: tollgate/payments}, {pkg: tollgate/internal/admin}, {pkg: tollgate/internal/app}, {pkg: tollgate/bench}]
        cluster:
          files: ["${base-path}/internal/{cluster,controls}/**", "!$test"]
          deny: [{pkg: tollgate/gateway}, {pkg: tollgate/payments}, {pkg: tollgate/internal/admin}, {pkg: tollgate/internal/app}, {pkg: tollgate/bench}]
        gateway:
          files: ["${base-path}/gateway/**", "!$test"]
          deny: [{pkg: tollgate/payments}, {pkg: tollgate/internal/admin}, {pkg: tollgate/internal/app}, {pkg: tollgate/bench}]
        core:
          files: ["${base-path}/payments/**", "!$test"]
          deny: [{pkg: tollgate/gateway}, {pkg: tollgate/internal/admin}, {pkg: tollgate/internal/app}, {pkg: tollgate/bench}]
        rules:
          files: ["${base-path}/payments/{cases,ledger,lifecycle,match,risk,vault}/**", "!$test"]
          deny: [{pkg: tollgate/payments$}, {pkg: tollgate/payments/store}, {pkg: tollgate/payments/notify}, {pkg: tollgate/payments/verify}, {pkg: tollgate/payments/api}, {pkg: database/sql}]
        store:
          files: ["${base-path}/payments/store/**", "!$test"]
          deny: [{pkg: tollgate/payments$}, {pkg: tollgate/payments/notify}, {pkg: tollgate/payments/verify}, {pkg: tollgate/payments/api}]
        commands:
          files: ["${base-path}/payments/*.go", "!$test"]
          deny: [{pkg: tollgate/payments/notify}, {pkg: tollgate/payments/verify}, {pkg: tollgate/payments/api}, {pkg: database/sql}]
        background:
          files: ["${base-path}/payments/{audit,move,notify,reconcile,verify}/**", "!$test"]
          deny: [{pkg: tollgate/payments/api}, {pkg: database/sql}]
        admin:
          files: ["${base-path}/internal/admin/**", "!$test"]
          deny: [{pkg: tollgate/payments/api}, {pkg: database/sql}, {pkg: tollgate/internal/app}, {pkg: tollgate/bench}]
        app:
          files: ["${base-path}/internal/app/**", "!$test"]
          deny: [{pkg: tollgate/bench}]
