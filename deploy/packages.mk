# Builds what is shipped. The Makefile includes this, and docs/install.md describes it.

PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64
ARCH      ?= $(HOST_ARCH)
PREFIX    ?= /usr/local
IMAGE     ?= trestle:$(VERSION)
BUILDER   ?= buildah
OUT       ?= dist
STAGE     ?= bin/stage

VERSION   := $(shell sed -n 's/^const version = "\(.*\)"/\1/p' server/cmd/trestle/version.go)
HOST_ARCH := $(shell go env GOHOSTARCH)
HOST      := $(shell go env GOHOSTOS)-$(HOST_ARCH)
NAME      := trestle-$(VERSION)

# Files in the archives and the package take the commit's time, so that one commit always gives the same bytes.
SOURCE_DATE_EPOCH ?= $(if $(COMMIT),$(shell git log -1 --format=%ct),$(shell date +%s))

BINARIES    := $(addprefix $(STAGE)/binary/,$(sort $(PLATFORMS) $(HOST) linux-$(ARCH)))
FOLDERS     := $(PLATFORMS:%=$(STAGE)/$(NAME)-%)
TARBALLS    := $(patsubst %,$(OUT)/$(NAME)-%.tar.gz,$(filter-out windows-%,$(PLATFORMS)))
ZIPS        := $(patsubst %,$(OUT)/$(NAME)-%.zip,$(filter windows-%,$(PLATFORMS)))
COMPLETIONS := $(STAGE)/completions
NOTICES     := $(STAGE)/THIRD-PARTY-NOTICES.txt

# Go knows what is out of date, so everything here is always made.
.PHONY: install dist deb image $(BINARIES) $(FOLDERS) $(TARBALLS) $(ZIPS) $(COMPLETIONS) $(NOTICES)

# $(call go-for,PLATFORM) sets Go up for a static binary.
go-for = CGO_ENABLED=0 GOOS=$(word 1,$(subst -, ,$1)) GOARCH=$(word 2,$(subst -, ,$1))

$(BINARIES): $(STAGE)/binary/%:
	$(call go-for,$*) go build -trimpath -buildvcs=false -ldflags "-s -w $(STAMP)" -o $@/ ./server/cmd/trestle

$(COMPLETIONS): $(STAGE)/binary/$(HOST)
	mkdir -p $@
	$</trestle completion bash >$@/trestle.bash
	$</trestle completion zsh >$@/_trestle
	$</trestle completion fish >$@/trestle.fish
	$</trestle completion powershell >$@/trestle.ps1

$(NOTICES):
	mkdir -p $(@D)
	deploy/notices.sh >$@

# $(call install-in,DIR,PLATFORM,ZSH_DIR). Debian's zsh has a directory of its own for packages' completions.
define install-in
install -d "$1/bin" "$1/share/bash-completion/completions" "$1/share/zsh/$3" "$1/share/fish/vendor_completions.d"
install -m 755 $(STAGE)/binary/$2/trestle "$1/bin/trestle"
install -m 644 $(COMPLETIONS)/trestle.bash "$1/share/bash-completion/completions/trestle"
install -m 644 $(COMPLETIONS)/_trestle "$1/share/zsh/$3/"
install -m 644 $(COMPLETIONS)/trestle.fish "$1/share/fish/vendor_completions.d/"
endef

# Only some shells expand the ~ in PREFIX=~/.local.
install: $(COMPLETIONS)
	$(call install-in,$(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX)),$(HOST),site-functions)

dist: $(TARBALLS) $(ZIPS)
	cd $(OUT) && sha256sum $(^F) >SHA256SUMS

$(FOLDERS): $(STAGE)/$(NAME)-%: $(STAGE)/binary/% $(COMPLETIONS) $(NOTICES)
	rm -rf $@ && mkdir -p $@/deploy $(OUT)
	cp -R $</. $(COMPLETIONS) $(NOTICES) README.md CHANGELOG.md CONTRIBUTING.md docs $@
	cp -R deploy/monitoring $@/deploy
	chmod -R u=rwX,go=rX $@
	find $@ -exec touch -d @$(SOURCE_DATE_EPOCH) {} +

$(TARBALLS): $(OUT)/%.tar.gz: $(STAGE)/%
	tar -czf $@ --sort=name --owner=0 --group=0 --numeric-owner -C $(STAGE) $*

$(ZIPS): $(OUT)/%.zip: $(STAGE)/%
	cd $(STAGE) && rm -f $*.zip && find $* | LC_ALL=C sort | TZ=UTC zip -qX -@ $*.zip
	mv $(STAGE)/$*.zip $@

deb: ROOT := $(STAGE)/deb
deb: $(STAGE)/binary/linux-$(ARCH) $(COMPLETIONS) $(NOTICES)
	rm -rf $(ROOT) && mkdir -p $(ROOT)/usr/share/doc/trestle/deploy $(OUT)
	$(call install-in,$(ROOT)/usr,linux-$(ARCH),vendor-completions)
	cp -R README.md CHANGELOG.md CONTRIBUTING.md docs $(NOTICES) $(ROOT)/usr/share/doc/trestle
	cp -R deploy/monitoring $(ROOT)/usr/share/doc/trestle/deploy
	install -D -m 644 deploy/debian/trestle.service $(ROOT)/usr/lib/systemd/system/trestle.service
	install -D -m 644 deploy/debian/sysusers.conf $(ROOT)/usr/lib/sysusers.d/trestle.conf
	install -D -m 644 deploy/debian/trestle.env $(ROOT)/etc/trestle/trestle.env
	install -D -m 755 -t $(ROOT)/DEBIAN deploy/debian/postinst deploy/debian/prerm deploy/debian/postrm
	cp deploy/debian/conffiles $(ROOT)/DEBIAN
	sed "s/@VERSION@/$(VERSION)/; s/@ARCH@/$(ARCH)/; s/@SIZE@/$$(($$(find $(ROOT) -type f -exec cat {} + | wc -c) / 1024))/" \
		deploy/debian/control >$(ROOT)/DEBIAN/control
	chmod -R u=rwX,go=rX $(ROOT)
	SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH) dpkg-deb --root-owner-group -Zgzip --build $(ROOT) $(OUT)

image: CONTEXT := $(STAGE)/image
image: $(STAGE)/binary/linux-$(ARCH) $(NOTICES)
	rm -rf $(CONTEXT)
	install -d $(CONTEXT)/data $(CONTEXT)/root/var $(CONTEXT)/root/var/lib
	install -d -m 1777 $(CONTEXT)/root/tmp
	install -m 755 $</trestle $(CONTEXT)/root
	install -m 644 $(NOTICES) $(CONTEXT)/root
	$(BUILDER) build --platform linux/$(ARCH) --build-arg VERSION=$(VERSION) --build-arg COMMIT=$(COMMIT) \
		-f deploy/image/Containerfile -t $(IMAGE) $(CONTEXT)
