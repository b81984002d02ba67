# "make run" and "make test" need only Go.

BUF_VERSION                := v1.75.0
PROTOC_GEN_GO_VERSION      := v1.36.12
PROTOC_GEN_GO_GRPC_VERSION := v1.6.2
VTPROTOBUF_VERSION         := v0.6.1-0.20240319094008-0393e58bdf10
GOLANGCI_LINT_VERSION      := v2.15.0
UV_VERSION                 := 0.13.8

TOOLS              := bin/tools
BUF                := $(TOOLS)/buf@$(BUF_VERSION)
PROTOC_GEN_GO      := $(TOOLS)/protoc-gen-go@$(PROTOC_GEN_GO_VERSION)
PROTOC_GEN_GO_GRPC := $(TOOLS)/protoc-gen-go-grpc@$(PROTOC_GEN_GO_GRPC_VERSION)
VTPROTOBUF         := $(TOOLS)/protoc-gen-go-vtproto@$(VTPROTOBUF_VERSION)
GOLANGCI_LINT      := $(TOOLS)/golangci-lint@$(GOLANGCI_LINT_VERSION)
UV                 := $(TOOLS)/uv@$(UV_VERSION)/bin/uv
CLIENTS            := bin/clients

# Without its own .git, this tree would take the commit of any repository that it was unpacked in.
COMMIT := $(if $(wildcard .git),$(shell git rev-parse HEAD))
STAMP  := -X main.commit=$(COMMIT) -X main.modified=$(if $(COMMIT),$(if $(shell git --no-optional-locks status --porcelain),true))

.PHONY: build run test generate lint clients console lint-console measure-cluster simulate bench bench-growth
.PHONY: test-azurite test-bench test-cities test-clients test-console test-damage test-faults test-kubernetes test-monitoring test-packages test-race test-s3 test-scale test-upgrade

build:
	go build -buildvcs=false -ldflags "$(STAMP)" -o bin/ ./server/cmd/trestle

# install, dist, deb and image
include deploy/packages.mk

# Pass flags in ARGS, as in: make run ARGS="--nodes 3"
run: build
	@exec bin/trestle dev $(ARGS)

test:
	go test -vet=off -p 3 -parallel 4 ./...

# Runs the tests of the core packages under the race detector. It needs a C compiler too.
test-race:
	CGO_ENABLED=1 go test -race -parallel 4 -timeout 20m ./proto/... ./partition/... ./router/... ./server/internal/rpc ./client ./server/internal/inprocess

# Upgrades a cluster of the last release, which it builds from the repository's history. It needs git and tar too.
test-upgrade:
	go test -tags upgrade -count=1 -v ./test/upgrade

# Inserts the GeoNames cities through Azure's JavaScript SDK while a node is killed. It needs Node.js too.
test-cities: test/node_modules
	go test -tags cities -count=1 -v ./test/cities

# Drives Azure's JavaScript, Python and Java SDKs and the az command. It needs Node.js, Python with pip, a JDK and Maven.
test-clients: test/node_modules clients
	go test -tags clients -count=1 -v ./test/clients

# Breaks clusters of real processes and checks what their clients saw. It needs Linux with user namespaces, iproute2 and
# nftables. Seeds count up from SEED, which 0 makes random. The tests have no network, so "build" fetches the modules.
SEED    ?= 0
SEEDS   ?= 6
FAULTS  ?= 10
AT_ONCE ?= 2
test-faults: build
	go test -tags faults -count=1 -parallel 16 ./server/internal/inprocess -run 'PowerCut|UnderLocks'
	go test -tags faults -count=1 ./test/limits -run 'Overload|Memory'
	go test -tags faults -count=1 -v -timeout 0 -parallel $(AT_ONCE) ./test/faults -seed $(SEED) -seeds $(SEEDS) -faults $(FAULTS)

# Damages each file of real nodes, plain and then encrypted, and changes their keys.
test-damage:
	go test -tags damage -count=1 -parallel 4 ./test/damage
	go test -tags damage -count=1 -parallel 4 ./test/damage -encrypted -skip 'Encrypted|PutBack'

# Installs the chart against a real API server, and runs its pods from the image. docs/kubernetes.md says what it needs.
test-kubernetes:
	go mod download
	go test -tags kubernetes -count=1 -v -timeout 30m ./test/kubernetes

# Builds the image, the .deb and the archives, installs from a clone, and has each serve requests. It needs root on Debian,
# with buildah, iproute2, procps, systemd, zip and unzip. The tests have no network, so the modules are fetched first.
test-packages:
	go mod download
	go test -tags packages -count=1 -v -timeout 20m ./test/packages

# Has a real Prometheus check the alerts and the dashboard's queries. It needs Debian's prometheus.
test-monitoring:
	go test -tags monitoring -count=1 ./test/monitoring -run 'Alerts|Prometheus'

# Copies tables to a real Azurite and back. It needs Node.js too.
test-azurite: test/bench/node_modules
	go test -tags azurite -count=1 -v ./test/copying -run Azurite

# Takes a large table through export, import, copy, backup and restore, and prints their rates and memory. It needs Linux.
ENTITIES ?= 1000000
test-scale:
	go test -tags scale -count=1 -v -timeout 0 ./test/scale -entities $(ENTITIES)

# Backs up to a real S3 server. It needs SeaweedFS's weed.
test-s3:
	go test -tags s3 -count=1 -v ./server/internal/backup -run S3

# Drives the console in a browser. It needs Node.js and chromium.
test-console: test/node_modules
	go test -tags console -count=1 -v ./test/console

# Prints how long clients wait when a leader is lost, and what idle ranges cost. It needs the same as test-faults.
TRIALS ?= 20
measure-cluster: build
	go test -tags faults -count=1 -v -timeout 0 ./test/faults -run Measure -trials $(TRIALS)

# Runs the balancer against a simulated cluster of 500 nodes and 500 TiB.
simulate:
	go test -tags simulation -count=1 -v -timeout 0 ./server/internal/balance -run Simulate

# Measures Trestle beside Azurite, etcd and PostgreSQL. It needs Node.js and PostgreSQL too. Pass flags in ARGS, and see them with ARGS=-h.
bench: build test/bench/node_modules
	go -C test/bench build -o ../../bin/bench .
	bin/bench compare $(ARGS)

# Measures how Trestle scales with data, time, ranges and nodes. It needs Linux, and 30 GB of disk.
bench-growth: build
	go -C test/bench build -o ../../bin/bench .
	bin/bench growth $(ARGS)

# Tests the code of the benchmarks. It needs PostgreSQL's programs on PATH.
test-bench:
	go -C test/bench test ./...

%/node_modules: %/package-lock.json
	cd $* && npm ci --ignore-scripts --no-audit --no-fund
	@touch $@

# az needs an older azure-data-tables than the one that is tested, so each has an environment of its own.
clients: $(CLIENTS)/sdk/installed $(CLIENTS)/duckdb/installed $(CLIENTS)/az/installed $(CLIENTS)/java/installed

$(CLIENTS)/%/installed: test/clients/python/%-requirements.txt $(UV)
	$(UV) venv --quiet --clear --no-python-downloads --python python3 $(@D)
	$(UV) pip sync --quiet --python $(@D) $<
	@touch $@

$(CLIENTS)/java/installed: test/clients/java/pom.xml
	rm -rf $(@D)
	mvn --batch-mode --quiet --file $< dependency:copy-dependencies -DoutputDirectory="$(CURDIR)/$(@D)"
	@touch $@

# pip would take a minute over az's 150 packages.
$(UV):
	python3 -m pip install --quiet --disable-pip-version-check --target $(TOOLS)/uv@$(UV_VERSION) uv==$(UV_VERSION)

# Builds the console's page into server/internal/console/dist, which is committed. It needs Node.js.
console: server/internal/console/ui/node_modules
	npm --prefix server/internal/console/ui run build

lint-console: server/internal/console/ui/node_modules
	npm --prefix server/internal/console/ui run lint

generate: $(BUF) $(PROTOC_GEN_GO) $(PROTOC_GEN_GO_GRPC) $(VTPROTOBUF)
	cd proto && PATH="$(CURDIR)/$(TOOLS):$$PATH" ../$(TOOLS)/buf generate

lint: $(GOLANGCI_LINT) $(BUF)
	$(TOOLS)/golangci-lint run
	cd test/bench && ../../$(TOOLS)/golangci-lint run && go mod tidy -diff
	$(TOOLS)/buf lint proto
	$(TOOLS)/buf format --diff --exit-code proto

# Each stamp names the version that is installed, so changing a version above installs the tool again.
$(BUF):                TOOL := github.com/bufbuild/buf/cmd/buf@$(BUF_VERSION)
$(PROTOC_GEN_GO):      TOOL := google.golang.org/protobuf/cmd/protoc-gen-go@$(PROTOC_GEN_GO_VERSION)
$(PROTOC_GEN_GO_GRPC): TOOL := google.golang.org/grpc/cmd/protoc-gen-go-grpc@$(PROTOC_GEN_GO_GRPC_VERSION)
$(VTPROTOBUF):         TOOL := github.com/planetscale/vtprotobuf/cmd/protoc-gen-go-vtproto@$(VTPROTOBUF_VERSION)
$(GOLANGCI_LINT):      TOOL := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

$(BUF) $(PROTOC_GEN_GO) $(PROTOC_GEN_GO_GRPC) $(VTPROTOBUF) $(GOLANGCI_LINT):
	GOBIN="$(CURDIR)/$(TOOLS)" go install $(TOOL)
	@rm -f $(firstword $(subst @, ,$@))@* && touch $@
