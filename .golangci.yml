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
      # docs/architecture.md has the table of layers. Each rule bars one layer from every file but those that it excuses,
      # so a new package may import only the shared words until it is given a place here. Tests may import anything.
      rules:
        testkit:
          deny: [{pkg: tollgate/internal/testkit}]
          files: ["!$test"]
        throwaway:
          deny: [{pkg: tollgate/internal/throwaway}]
          files: ["!$test", "!${base-path}/{bench,internal/testkit}/**"]
        bench:
          deny: [{pkg: tollgate/bench}]
          files: ["!$test", &programs "!${base-path}/{bench,cmd,internal/reference}/**"]
        app:
          deny: [{pkg: tollgate/internal/app}]
          files: ["!$test", *programs]
        wired:
          deny: [{pkg: tollgate/internal/admin/console}, {pkg: tollgate/payments/api}]
          files: ["!$test", *programs, "!${base-path}/internal/app/**"]
        admin:
          deny: [{pkg: tollgate/internal/admin}, {pkg: tollgate/client}]
          files: ["!$test", &top "!${base-path}/{bench,cmd,internal/admin,internal/app,internal/reference}/**"]
        background:
          deny: [{pkg: tollgate/payments/audit}, {pkg: tollgate/payments/move}, {pkg: tollgate/payments/notify}, {pkg: tollgate/payments/reconcile}, {pkg: tollgate/payments/verify}]
          files: ["!$test", *top, "!${base-path}/payments/api/**"]
        commands:
          deny: [{pkg: tollgate/payments$}]
          files: ["!$test", *top, &over-commands "!${base-path}/payments/{api,audit,move,notify,reconcile,verify}/**"]
        store:
          deny: [{pkg: tollgate/payments/store}]
          files: ["!$test", *top, *over-commands, "!${base-path}/payments/*.go"]
        sql:
          deny: [{pkg: database/sql}]
          files: ["!$test", "!${base-path}/{bench,gateway/charges,payments/store}/**"]
        core:
          deny: [{pkg: tollgate/payments}]
          files: ["!$test", *top, &core "!${base-path}/payments/**"]
        gateway:
          deny: [{pkg: tollgate/gateway}]
          files: ["!$test", *top, &edge "!${base-path}/gateway/**"]
        cluster:
          deny: [{pkg: tollgate/internal/cluster}, {pkg: tollgate/internal/controls}]
          files: ["!$test", *top, *core, *edge, &cluster "!${base-path}/internal/{cluster,controls}/**"]
        protocols:
          deny: [{pkg: tollgate/channels/}]
          files: ["!$test", *top, *core, *edge, *cluster]
        channels:
          deny: [{pkg: tollgate/channels}]
          files: ["!$test", *top, *core, *edge, *cluster, "!${base-path}/channels/**"]
        router:
          deny: [{pkg: tollgate/router}]
          files: ["!$test", *top, *core, *edge, *cluster, "!${base-path}/channels/**"]
        limiter:
          deny: [{pkg: tollgate/limiter}]
          files: ["!$test", *top, *core, *edge, *cluster, "!${base-path}/{channels,router}/**"]
        breaker:
          deny: [{pkg: tollgate/breaker}]
          files: ["!$test", *top, *core, *edge, *cluster, "!${base-path}/{channels,limiter,router}/**"]
