# Tests run what is released, and share its build cache. scripts/dist.sh says what the flags are for.
export GOFLAGS += $(shell cat scripts/size.flags)

.PHONY: dist

# Release archives and their checksums. VERSION and ARCHES may be set.
dist:
	GO="$(GO)" VERSION="$(VERSION)" scripts/dist.sh $(ARCHES)
