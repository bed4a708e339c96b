GO            ?= go
TESTFLAGS     ?=
VMFLAGS       ?=
E2EFLAGS      ?=
BENCHFLAGS    ?=
HOLD          ?= 70s
LINT_VERSION  := v2.15.0
# Modules of their own, so that importers of nolinger do not inherit what they need.
TOOL_MODULES  := tools/dashboards tools/image
GOLANGCI_LINT ?= bin/golangci-lint

.PHONY: build demo test test-race test-vm test-e2e bench footprint lint generate provision

build:
	CGO_ENABLED=0 $(GO) build -trimpath -o bin/nolinger ./cmd/nolinger

demo: build
	bin/nolinger demo

# The tests under test/ are sensitive to timing, so they run last and alone.
test: provision
	$(GO) test $(TESTFLAGS) $$($(GO) list ./... | grep -v "^$$($(GO) list -m)/test/")
	$(GO) test $(TESTFLAGS) -count=1 -p=1 ./test/...
	set -e; for module in $(TOOL_MODULES); do $(GO) test -C $$module $(TESTFLAGS) -count=1 ./...; done

test-race: provision
	$(GO) test -race $(TESTFLAGS) ./daemon ./socket ./internal/report/api ./internal/attempt ./internal/kube/... ./internal/source/pods

# The tests that depend on the kernel, on Debian's 6.1 and 6.12 under QEMU.
test-vm:
	@scripts/provision.sh vm
	GO="$(GO)" test/vm/run.sh $(VMFLAGS)

# The chart on a real Kubernetes node, which is a QEMU guest. Needs root.
test-e2e:
	@scripts/provision.sh e2e
	$(MAKE) image ARCHES=amd64 IMAGE=localhost/nolinger:dev
	GO="$(GO)" test/e2e/run.sh $(E2EFLAGS)

# CPU per probe beside other probers. Needs root, two cores and an idle machine.
bench:
	@scripts/provision.sh bench || echo "Going on: whatever needs a missing program will say so." >&2
	$(GO) test ./test/peers -run='^$$' -bench=. -benchtime=1x -timeout=0 $(BENCHFLAGS)

# Full-size runs against nginx. Needs root and an idle machine.
footprint: provision
	$(GO) test ./test/acceptance -run='^$$' -bench='ThousandTargets|OneListener' -benchtime=1x -timeout=0 -hold=$(HOLD)

lint: provision $(GOLANGCI_LINT)
	@files=$$(gofmt -l .) && test -z "$$files" || { echo "not formatted: $$files"; exit 1; }
	$(GO) vet -tags vm,e2e ./...
	$(GOLANGCI_LINT) run --build-tags vm,e2e ./...
	set -e; for module in $(TOOL_MODULES); do (cd $$module && $(GO) vet ./... && "$(abspath $(GOLANGCI_LINT))" run ./...); done
	npx --yes -p typescript@7.1.2 tsc -p internal/report/page
	git grep -lIzE '^#(!.*[/ ]| shellcheck shell=)(ba)?sh$$' -- ':!*.go' ':!*.md' ':!*.yaml' ':!*.txtar' | xargs -0 shellcheck

generate: provision
	$(GO) generate ./bpf ./internal/shield

provision:
	@scripts/provision.sh || echo "Going on: whatever needs a missing program will say so." >&2

include deploy/deploy.mk $(wildcard mk/*.mk)

bin/golangci-lint:
	GOBIN="$(CURDIR)/bin" $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
