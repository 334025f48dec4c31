GOLANGCI_LINT := bin/golangci-lint-v2.16.0
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
COMMIT = $(shell git describe --always --dirty --abbrev=40 --exclude='*' 2>/dev/null)
FUZZTIME ?= 30s
PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
BUILD = CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags "-X main.version=$(VERSION) -X main.commit=$(COMMIT) $(1)"

.PHONY: build run test fuzz lint generate bench dist check-dist clean

build: ## Write bin/tollgate, a static binary.
	$(call BUILD) -o bin/tollgate ./cmd/tollgate

run: build ## Start a gateway, a cell and simulated channels, and print a first payment.
	@bin/tollgate up

test: ## Run every test, then name any that was skipped for a missing program.
	@skipped=$$(mktemp); \
	TOLLGATE_SKIPPED=$$skipped go test -count=1 -timeout 14m $(TESTFLAGS) ./...; status=$$?; \
	cat $$skipped; rm -f $$skipped; exit $$status

fuzz: ## Run each fuzz target for FUZZTIME. An input that fails is saved under its package's testdata.
	@status=0; for file in $$(grep -rl '^func Fuzz' --include='*_test.go' .); do \
		for name in $$(sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\).*/\1/p' $$file); do echo "$$name in $${file%/*}"; \
			go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x $${file%/*} || status=1; \
		done; \
	done; exit $$status

lint: $(GOLANGCI_LINT) ## Check format, types, style and the import rules.
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	go vet ./...
	$(GOLANGCI_LINT) run --allow-parallel-runners

generate: ## Write docs/configuration.md and docs/config.schema.json from the config's structs.
	go run ./internal/reference

bench: build ## Measure Tollgate beside its peers; docs/performance.md says what that needs.
	@status=0; for name in edge ledger calls routing hang cells fleet reconcile security; do \
		bin/tollgate bench $$name $(BENCHFLAGS) || status=1; \
	done; exit $$status

# git archive dates every file by the commit, and takes none that is untracked, such as a secret.
dist: ## Write an archive for each platform to dist/, with checksums.
	rm -rf dist && mkdir dist
	@set -e; tree=$$(git stash create); for platform in $(PLATFORMS); do \
		name=tollgate_$(VERSION)_$${platform%/*}_$${platform#*/}; echo dist/$$name.tar.gz; \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} $(call BUILD,-s -w) -o dist/tollgate ./cmd/tollgate; \
		git -c tar.umask=022 archive -o dist/$$name.tar.gz --prefix=$$name/ --add-file=dist/tollgate $${tree:-HEAD} README.md CHANGELOG.md docs deploy; \
	done
	rm dist/tollgate && cd dist && shasum -a 256 *.tar.gz >SHA256SUMS

check-dist: dist ## Check the archives, and take a payment with one and with a build of a fresh clone.
	.ci/check-dist $(VERSION)

clean:
	rm -rf bin dist

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(@:bin/golangci-lint-%=%)
	mv bin/golangci-lint $@
