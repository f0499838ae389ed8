# One setting for every target, so that they share one build cache.
export CGO_ENABLED = 0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LDFLAGS = -s -w -X github.com/phasegate/phasegate/internal/base/version.release=$(VERSION)
PREFIX ?= $(HOME)/.local
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
LINT_VERSION = v2.15.0
LINT = bin/tools/golangci-lint-$(LINT_VERSION)
APIDIFF_VERSION = v0.0.0-20261121134650-e1094eeca1b5
APIDIFF = bin/tools/apidiff-$(APIDIFF_VERSION)
# Programs written against any of these commits must still build.
RELEASES = 6e7d3d0

.PHONY: build run test test-unit test-long test-versions test-race fuzz test-kind bench lint verify-api verify-windows generate install dist clean

build:
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/... ./examples/operator/widget-operator

run: build
	bin/phasegate run examples/operator/plan.yaml

# The tests fetch the programs that they need, once.
test:
	go test -count=1 -timeout=40m ./...

# Verdicts, parsers and the runner. Linking a test program takes longer than running it, so the rest are left out.
UNIT = ./framework/checks ./framework/gate ./framework/manifest ./framework/phase ./internal/base/document \
  ./internal/base/text ./internal/kube/causes ./internal/kube/health ./internal/job/plan
test-unit:
	go test -short $(UNIT)

test-long:
	PHASEGATE_TEST_LONG=1 go test -count=1 -timeout=0 -p=1 ./...

test-versions:
	for version in 1.29 1.34; do \
	  PHASEGATE_TEST_VERSION=$$version go test -count=1 -timeout=40m ./framework/checks ./framework/manifest ./e2e/races ./e2e/readiness || exit; \
	done

# GOFLAGS also reaches the programs that the tests build and run, each of which would sleep for a second at its exit.
PACKAGES ?= ./...
test-race:
	CGO_ENABLED=1 GOFLAGS="$$(go env GOFLAGS) -race" GORACE="halt_on_error=1 atexit_sleep_ms=0" go test -count=1 -timeout=0 $(PACKAGES)

# go test -fuzz would rebuild every dependency for coverage, where only our own code is of interest.
FUZZTIME ?= 1m
FUZZER = $(CURDIR)/bin/test/fuzzer
fuzz:
	grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ name; do \
	  go test -c -gcflags='github.com/phasegate/phasegate/...=-d=libfuzzer' -o '$(FUZZER)' "$${file%/*}" && cd "$${file%/*}" && \
	  '$(FUZZER)' -test.run='^$$' -test.fuzz="^$$name$$" -test.fuzztime=$(FUZZTIME) -test.fuzzcachedir='$(FUZZER)-cache' && cd '$(CURDIR)' || exit; \
	done

test-kind:
	PHASEGATE_TEST_KIND=1 go test -count=1 -v -timeout=40m -run TestRealKind ./deployer/kind

# It wants a quiet machine. BENCH picks benchmarks by a pattern, as in BENCH=Up.
BENCH ?= .
bench:
	go test -run='^$$' -bench='$(BENCH)' -benchtime=1x -timeout=0 -p=1 ./e2e/bench ./e2e/races

generate:
	UPDATE=1 go test -count=1 -run TestThePublishedSchemaIsCurrent ./internal/job/plan

install:
	go build -ldflags '$(LDFLAGS)' -o '$(PREFIX)/bin/' ./cmd/...

# phasegate is also the kubetest2 programs, and tar stores a file with three names once.
dist:
	rm -rf dist
	for platform in $(PLATFORMS); do \
	  name=phasegate-$(VERSION)-$${platform%/*}-$${platform#*/}; \
	  GOOS=$${platform%/*} GOARCH=$${platform#*/} go build -ldflags '$(LDFLAGS)' -o dist/$$name/ ./cmd/phasegate && \
	  ln dist/$$name/phasegate dist/$$name/kubetest2-phasegate && ln dist/$$name/phasegate dist/$$name/kubetest2-tester-phasegate && \
	  cp LICENSE dist/$$name/ && tar -C dist/$$name -czf dist/$$name.tar.gz phasegate kubetest2-phasegate kubetest2-tester-phasegate LICENSE && rm -r dist/$$name || exit; \
	done
	cd dist && shasum -a 256 *.tar.gz > SHA256SUMS

lint: $(LINT)
	go vet ./...
	$(LINT) run ./...

$(LINT):
	GOBIN='$(CURDIR)/bin/tools' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv bin/tools/golangci-lint $@

verify-api: $(APIDIFF)
	hack/verify-api $(APIDIFF) $(RELEASES)

$(APIDIFF):
	GOBIN='$(CURDIR)/bin/tools' go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)
	mv bin/tools/apidiff $@

# A real cross-build compiles every dependency again, so it is left to test-long.
verify-windows:
	go run ./hack/typecheck windows ./framework/...

clean:
	rm -rf bin dist _artifacts
