GO             ?= go
ARCHES         ?= amd64 arm64
IMAGE          ?= localhost/nolinger:dev
MANIFESTS      ?= deploy/nolinger.yaml
NOLINGER_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/nolinger/tools
HELM           ?= $(firstword $(wildcard $(NOLINGER_TOOLS)/bin/helm) helm)

.PHONY: image manifests dashboards

# An OCI archive of the release's binaries, made without a container engine.
image: dist
	for arch in $(ARCHES); do \
		mkdir -p dist/$$arch && tar -xf dist/release/*-linux-$$arch.tar.gz -C dist/$$arch --strip-components=1 || exit; \
	done
	CGO_ENABLED=0 $(GO) run -C tools/image -trimpath . -name "$(IMAGE)" -output "$(CURDIR)/dist/nolinger-image.tar" \
		$(foreach arch,$(ARCHES),"$(arch)=$(CURDIR)/dist/$(arch)")

# Helm's versions differ in the blank lines that they leave.
manifests:
	chart=$$("$(HELM)" template nolinger deploy/chart --namespace nolinger --kube-version 1.30.0) && \
	{ echo '# Generated from deploy/chart by `make manifests`. Do not edit.'; cat deploy/namespace.yaml; printf '%s\n' "$$chart" | grep .; } > "$(MANIFESTS)"

dashboards:
	$(GO) run -C tools/dashboards . "$(CURDIR)/deploy/chart/dashboards"
