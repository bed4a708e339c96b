SOAK ?= 20m
SEED ?= 1

.PHONY: soak

# The daemon at 5,000 probes a second through a seeded schedule of faults. Needs root.
soak: provision
	CI=true $(GO) test ./test/soak -v -count=1 -timeout=0 -soak=$(SOAK) -seed=$(SEED) -rate=5000
