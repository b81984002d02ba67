// Package backup_test backs up and restores real processes.
package backup_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/grpc"

	"trestle/client"
	"trestle/proto/clusterpb"
	"trestle/server"
	"trestle/server/internal/backup"
	"trestle/server/internal/peers"
	"trestle/server/secret"
	"trestle/test/harness"
	"trestle/test/must"
)

func TestMain(m *testing.M) { harness.Main(m) }

// site is a cluster as its operator and its clients see it.
type site struct {
	*harness.Cluster
	*client.Client
	t  testing.TB
	sh harness.Shell
}

func startSite(t testing.TB, o harness.Options) *site {
	c := harness.StartCluster(t, o)
	return &site{c, harness.Client(t, c.Endpoints()...), t, c.Shell()}
}

func startSingle(t testing.TB, ranges int, serveFlags ...string) *site {
	return startSite(t, harness.Options{Nodes: 1, InitFlags: []string{"--replicas=1", fmt.Sprint("--ranges=", ranges)}, ServeFlags: serveFlags})
}

// run runs a command that must succeed, and returns its two outputs.
func (s *site) run(args ...string) (stdout, stderr string) {
	s.t.Helper()
	r := s.sh.Exits(0, args...)
	return r.Stdout, r.Stderr
}

// wantRefusal allows for notices before the error, which Shell.Refuses does not.
func (s *site) wantRefusal(want string, args ...string) {
	s.t.Helper()
	must.Contain(s.t, s.sh.Exits(1, args...).Stderr, want)
}

// operator returns connections to the nodes' cluster ports.
func (s *site) operator() *backup.Cluster {
	secrets, err := secret.Parse(s.Secret)
	must.OK(s.t, err)
	c := &backup.Cluster{IndexKeys: secrets.BackupKeys()}
	for _, address := range s.Addresses() {
		conn, err := server.Dial(secrets, address)
		must.OK(s.t, err)
		s.t.Cleanup(func() { _ = conn.Close() })
		c.Nodes = append(c.Nodes, conn)
	}
	c.ID = status(s.t, c.Nodes[0]).Cluster
	return c
}

func status(t testing.TB, node *grpc.ClientConn) *clusterpb.StatusResponse {
	resp, err := clusterpb.NewAdminServiceClient(node).Status(t.Context(), &clusterpb.StatusRequest{})
	must.OK(t, err)
	return resp
}

func service(t testing.TB, c *backup.Cluster) (context.Context, clusterpb.BackupServiceClient) {
	return peers.InCluster(t.Context(), c.ID), clusterpb.NewBackupServiceClient(c.Nodes[0])
}

func catalog(t testing.TB, c *backup.Cluster) *clusterpb.ReadCatalogResponse {
	ctx, node := service(t, c)
	resp, err := node.ReadCatalog(ctx, &clusterpb.ReadCatalogRequest{WithKeys: true})
	must.OK(t, err)
	return resp
}

func (s *site) tables() (names []string) {
	for name, err := range s.ListTables(s.t.Context(), client.TableQuery{}) {
		must.OK(s.t, err)
		names = append(names, name)
	}
	return names
}

var (
	awkwardKeys    = []string{"", " ", "é", "😀", "\uffff", "o'clock"}
	awkwardDoubles = []float64{math.NaN(), math.Inf(-1), math.Copysign(0, -1), math.SmallestNonzeroFloat64, 1}
)

// fill makes a table of entities that have every type, so many to a partition.
func fill(t testing.TB, c *client.Client, name string, entities, perPartition int) {
	must.OK(t, c.CreateTable(t.Context(), name))
	source := rand.NewChaCha8([32]byte{})
	random, writer := rand.New(source), client.NewBulkWriter(t.Context(), c.Table(name), client.BulkOptions[int]{})
	for i := range entities {
		blob, partition := make([]byte, 16+random.IntN(64)), i/perPartition
		_, _ = source.Read(blob) // It never fails.
		must.OK(t, writer.Add(client.Insert(client.Entity{
			PartitionKey: fmt.Sprint(awkwardKeys[partition%len(awkwardKeys)], partition), RowKey: fmt.Sprintf("%09d", i),
			Properties: []client.Property{
				{Name: "Text", Value: fmt.Sprint("line\x00\n😀 of the order ", i)}, {Name: "Flag", Value: i%2 == 0},
				{Name: "Small", Value: random.Int32()}, {Name: "Large", Value: int64(random.Uint64())},
				{Name: "Ratio", Value: awkwardDoubles[i%len(awkwardDoubles)]}, {Name: "When", Value: time.Unix(random.Int64N(4e9), 100)},
				{Name: "ID", Value: client.GUID(blob)}, {Name: "Blob", Value: blob[16:]},
			},
		}), i))
	}
	must.OK(t, writer.Flush())
}

// digest stands for all that a client can read of a table, down to Timestamps, ETags and the order of properties.
func digest(t testing.TB, c *client.Client, table string) string {
	hash, entities := sha256.New(), 0
	for e, err := range c.Table(table).Query(t.Context(), client.Query{}) {
		must.OK(t, err)
		fmt.Fprintf(hash, "%#v\n", e)
		entities++
	}
	return fmt.Sprintf("%d entities with the hash %x", entities, hash.Sum(nil))
}

func wantSame(t testing.TB, want string, c *client.Client, table string) {
	t.Helper()
	if got := digest(t, c, table); got != want {
		t.Errorf("%s has %s, want %s", table, got, want)
	}
}

func openDir(t testing.TB, dir string) backup.Store {
	store, err := backup.OpenStore(dir, "")
	must.OK(t, err)
	return store
}

// partsOf returns the paths of a backup's parts, in the order in which they are restored.
func partsOf(t testing.TB, dir string) (paths []string) {
	saved, err := backup.Open(t.Context(), openDir(t, dir))
	must.OK(t, err)
	for _, r := range saved.Ranges {
		for _, part := range r.Parts {
			paths = append(paths, filepath.Join(dir, part.Name))
		}
	}
	return paths
}
