# From the repository's root: docker build -f deploy/Dockerfile -t tollgate .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETOS TARGETARCH
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    GOTOOLCHAIN=auto GOOS=$TARGETOS GOARCH=$TARGETARCH make build && mkdir /state

# It has the certificate authorities and /tmp, and no shell.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /src/bin/tollgate /usr/local/bin/tollgate
COPY --from=build --chown=65532:65532 /state /var/lib/tollgate
USER 65532:65532
WORKDIR /var/lib/tollgate
# A gateway's state_dir and an SQLite cell's database belong here, on a volume that outlasts the container.
VOLUME /var/lib/tollgate
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/tollgate"]
CMD ["gateway", "--config", "/etc/tollgate/tollgate.yaml"]
