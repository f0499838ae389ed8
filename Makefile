# One setting for every target, so that they share one build cache.
export CGO_ENABLED = 0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LDFLAGS = -s -w -X github.com/phasegate/phasegate/internal/version.release=$(VERSION)
LINT_VERSION = v2.15.0
LINT = bin/tools/golangci-lint-$(LINT_VERSION)

.PHONY: build run test test-long test-versions lint clean

build:
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/... ./examples/operator/widget-operator

run: build
	bin/phasegate run examples/operator/plan.yaml

# The tests fetch the programs that they need, once.
test:
	go test -count=1 -timeout=40m ./...

lint: $(LINT)
	go vet ./...
	$(LINT) run ./...

$(LINT):
	GOBIN='$(CURDIR)/bin/tools' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv bin/tools/golangci-lint $@

clean:
	rm -rf bin dist _artifacts
