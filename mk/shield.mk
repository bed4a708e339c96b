CONNECTS ?= 1000000
SEED     ?= 1

.PHONY: demo-shield soak-shield

# Probes with no port left, with and without the shield. Needs root.
demo-shield: build
	bin/nolinger demo --shield

# A million steered connects through a seeded schedule of faults. Needs root.
soak-shield: provision
	CI=true $(GO) test ./test/acceptance -v -count=1 -timeout=0 -run='^TestShieldLongRun$$' -connects=$(CONNECTS) -seed=$(SEED)
