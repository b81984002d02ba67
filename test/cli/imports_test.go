package cli_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const (
	storage    = "github.com/cockroachdb/pebble/v2/..."
	raft       = "github.com/hashicorp/raft/... github.com/hashicorp/raft-boltdb/..."
	memberlist = "github.com/hashicorp/memberlist"
	network    = "net net/http/... google.golang.org/grpc/..."
	anyIO      = network + " os/... syscall"

	// values are the packages with no I/O, which every layer of the server may use.
	values = "proto/... partition/entity partition/keys partition/filter partition/errcode partition/registry partition/rounds"
)

// layers says, for each package, which of Trestle's packages it may import, and which others it must not.
// The first match applies, so a new package has the rule of the folder that it is in.
var layers = []struct{ packages, may, never string }{
	{"proto/...", "proto/...", storage + " " + raft},
	// An import names a bad row before it writes any, so it checks rows with the server's own limits.
	{"client/transfer", "client partition/entity partition/errcode", storage + " " + raft + " " + memberlist},
	{"client/tablecopy", "client proto/tablepb partition/entity", storage + " " + raft + " " + memberlist},
	{"client/...", "client proto/tablepb", storage + " " + raft + " " + memberlist},
	{"load", "client proto/tablepb", storage + " " + raft + " " + memberlist},
	{values, values, anyIO + " " + storage + " " + raft},
	{"partition/exchange", "", storage + " " + raft},
	{"partition/clock", values, network + " " + storage + " " + raft},
	{"partition/integrity", "", network + " " + raft},
	{"partition/consensus", "proto/clusterpb partition/rounds partition/exchange partition/integrity", memberlist},
	{"partition", "proto/... partition/...", raft + " " + memberlist},
	// The state machines, and what they are built from, must give the same result on every replica.
	{"partition/...", values + " partition/records partition/outcomes", anyIO + " " + raft + " time math/rand/... crypto/rand"},
	{"router/...", values + " router/...", storage + " " + raft + " " + memberlist},
	{"server server/cmd/... server/devcluster server/servertest", "...", raft + " " + memberlist},
	{"server/secret server/memory server/conns", "", storage + " " + raft},
	{"server/datadir", "server/secret partition/integrity", raft},
	{"server/certificate", "partition/rounds", storage + " " + raft},
	{"server/gossip", "", storage + " " + raft},
	{"server/peers", "proto/... partition/exchange router/admission server/conns server/secret", storage + " " + raft + " " + memberlist},
	{"server/monitor", values + " router/admission", storage + " " + raft + " " + memberlist},
	{"server/backup", values + " server/peers", storage + " " + raft + " " + memberlist},
	{"server/balance", values + " router/... partition/clock", storage + " " + raft + " " + memberlist},
	{"server/admin", values + " router server/balance", storage + " " + raft + " " + memberlist},
	// The console's exports are the same files as those of "trestle export".
	{"server/console", values + " router/... server/auth server/balance server/monitor server/secret server/rest/... client client/transfer", storage + " " + raft + " " + memberlist},
	{"server/...", values + " router/... server/auth server/conns server/monitor server/secret server/rest/...", storage + " " + raft + " " + memberlist},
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
	root, checked := filepath.Join("..", ".."), 0
	check(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		name, _ := filepath.Rel(root, path)
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "bin", "node_modules", "testdata", "trestle-data"}, entry.Name()):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			checked++
			if to, _ := strconv.Unquote(spec.Path.Value); !mayImport(filepath.ToSlash(filepath.Dir(name)), to) {
				t.Errorf("%s must not import %s", name, to)
			}
		}
		return nil
	}))
	if checked == 0 {
		t.Error("no imports were found")
	}
}

func TestLayersRefuseWrongImports(t *testing.T) {
	for from, to := range map[string]string{
		"client":              "trestle/proto/clusterpb",
		"router":              "github.com/hashicorp/raft",
		"router/cache":        "trestle/partition/table",
		"partition/filter":    "os",
		"partition/table":     "time",
		"partition/consensus": "trestle/partition/entity",
		"server/rest":         "trestle/partition",
		"server/rpc":          "github.com/cockroachdb/pebble/v2",
		"deploy":              "fmt",
	} {
		if mayImport(from, to) {
			t.Errorf("%s may import %s", from, to)
		}
	}
}
