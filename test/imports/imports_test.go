// Package imports_test checks the layout of the source tree, and what each package imports.
package imports_test

import (
	"slices"
	"strings"
	"testing"
)

const (
	storage    = "github.com/cockroachdb/pebble/v2/..."
	raft       = "github.com/hashicorp/raft/... github.com/hashicorp/raft-boltdb/..."
	memberlist = "github.com/hashicorp/memberlist"
	network    = "net net/http/... google.golang.org/grpc/..."
	anyIO      = network + " os/... syscall"

	// shared is what has no I/O, and so may be used by every layer of the server.
	shared   = "proto/clusterpb proto/tablepb proto/entity proto/keys proto/keytext proto/filter proto/aggregate proto/errcode proto/registry proto/wait proto/tracing"
	stores   = storage + " " + raft
	nodeOnly = stores + " " + memberlist
)

// layers says, for each package, which of Trestle's packages it may import, and which others it must not.
// The first match applies, so a new package has the rule of the folder that it is in.
var layers = []struct{ packages, may, never string }{
	{"proto/clusterpb proto/tablepb proto/keytext proto/multiplex", "", nodeOnly},
	{"proto/...", shared, anyIO + " " + nodeOnly},
	{"client", "proto/keytext proto/tablepb proto/wait proto/multiplex", nodeOnly},

	{"partition/clock", shared, network + " " + nodeOnly},
	{"partition/integrity", "", network + " " + raft},
	{"partition/encryption", "partition/integrity", network + " " + raft},
	{"partition/internal/consensus", "proto/clusterpb proto/wait proto/tracing proto/multiplex partition/integrity partition/encryption", memberlist},
	{"partition/storetest", shared + " partition/internal/records partition/encryption test/must", raft},
	{"partition partition/recovery partition/internal/store partition/internal/replica partition/internal/datarange partition/internal/upkeep",
		"proto/... partition/...", raft + " " + memberlist},
	// The state machines, and what they are built from, must give the same result on every replica.
	{"partition/...", shared + " partition/internal/records partition/internal/outcomes", anyIO + " " + raft + " time math/rand/... crypto/rand"},

	{"router/...", shared + " router/...", nodeOnly},

	{"server server/cmd/... server/internal/cli server/internal/devcluster server/internal/operator server/internal/survivors server/servertest server/trestletest", "...", raft + " " + memberlist},
	{"server/internal/gossip", "proto/wait server/internal/parallel", stores},
	{"server/internal/datadir", "server/secret partition/integrity partition/encryption", raft},
	{"server/internal/tempfile", "partition/encryption", nodeOnly},
	{"server/internal/advice", shared + " partition/encryption server/internal/human", nodeOnly},
	{"server/internal/balance", shared + " router/... partition/clock server/internal/parallel", nodeOnly},
	// A mirror keeps its own ledger in Pebble, on the machine that runs the command.
	{"server/internal/tablecopy", "proto/... client server/internal/...", raft + " " + memberlist},
	// The rest reaches data only through the router or the SDK.
	{"server/...", "proto/... client router/... server/secret server/internal/...", nodeOnly},

	{"test/must", "", ""},
	{"test/...", "...", ""},
}

// matches takes patterns as the go command does, separated by spaces.
func matches(patterns, path string) bool {
	return slices.ContainsFunc(strings.Fields(patterns), func(pattern string) bool {
		prefix, wild := strings.CutSuffix(pattern, "...")
		return pattern == path || wild && strings.HasPrefix(path+"/", prefix)
	})
}

func mayImport(from, to string) bool {
	for _, layer := range layers {
		if !matches(layer.packages, from) {
			continue
		}
		if own, ok := strings.CutPrefix(to, "trestle/"); ok {
			return matches(layer.may, own)
		}
		return !matches(layer.never, to)
	}
	return false
}

func TestImportsFollowTheLayers(t *testing.T) {
	for name, p := range readPackages(t) {
		for to, file := range p.imports {
			if !mayImport(name, to) {
				t.Errorf("%s must not import %s", file, to)
			}
		}
	}
}

func TestLayersRefuseWrongImports(t *testing.T) {
	for from, to := range map[string]string{
		"client":                       "trestle/proto/clusterpb",
		"router":                       "github.com/hashicorp/raft",
		"router/cache":                 "trestle/partition/internal/table",
		"proto/filter":                 "os",
		"partition/internal/table":     "time",
		"partition/internal/consensus": "trestle/proto/entity",
		"server/internal/rest":         "trestle/partition",
		"server/internal/rpc":          "github.com/cockroachdb/pebble/v2",
		"deploy":                       "fmt",
	} {
		if mayImport(from, to) {
			t.Errorf("%s may import %s", from, to)
		}
	}
}
