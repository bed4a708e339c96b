SOAK ?= 20m
STIR ?= 10m
SEED ?= 1
STIR_ENGINE ?=

.PHONY: soak

# The daemon at 5,000 probes a second through a seeded schedule of faults, and then
# verdicts beside a fresh-port client while paths change at random. Needs root.
soak: provision
	CI=true $(GO) test ./test/soak -v -count=1 -timeout=0 -soak=$(SOAK) -seed=$(SEED) -rate=5000
	CI=true $(GO) test ./test/acceptance -v -count=1 -timeout=0 -run='^TestVerdictsFollowRandomChanges$$' -stir=$(STIR) -stir-engine=$(STIR_ENGINE) -seed=$(SEED)
