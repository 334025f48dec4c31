GOLANGCI_LINT := bin/golangci-lint-v2.16.0

.PHONY: build run test lint bench clean

build: ## Write bin/tollgate, a static binary.
	CGO_ENABLED=0 go build -o bin/tollgate ./cmd/tollgate

run: build ## Start a gateway, a cell and simulated channels, and print a first payment.
	@bin/tollgate up

test: ## Run every test, then name any that was skipped for a missing program.
	@skipped=$$(mktemp); \
	TOLLGATE_SKIPPED=$$skipped go test -count=1 -timeout 14m $(TESTFLAGS) ./...; status=$$?; \
	cat $$skipped; rm -f $$skipped; exit $$status

lint: $(GOLANGCI_LINT) ## Check format, types, style and the import rules.
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	go vet ./...
	$(GOLANGCI_LINT) run --allow-parallel-runners

bench: build ## Measure Tollgate beside its peers; docs/performance.md says what that needs.
	@status=0; for name in edge ledger routing hang cells fleet reconcile security; do \
		bin/tollgate bench $$name $(BENCHFLAGS) || status=1; \
	done; exit $$status

clean:
	rm -rf bin

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(@:bin/golangci-lint-%=%)
	mv bin/golangci-lint $@
