//go:build damage

// Package damage_test damages the files of real nodes.
package damage_test

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"trestle/client"
	"trestle/partition/encryption"
	"trestle/partition/storetest"
	"trestle/test/harness"
	"trestle/test/must"
)

var encrypted = flag.Bool("encrypted", false, "give every node an encryption key")

func TestMain(m *testing.M) {
	if flag.Parse(); *encrypted {
		file := must.Get(os.CreateTemp("", "trestle-keys-"))
		defer os.RemoveAll(file.Name())
		defer file.Close()
		must.Get(file.WriteString(harness.NewEncryptionKey()))
		harness.Env, storetest.Keys = []string{"TRESTLE_ENCRYPTION_KEY_FILE=" + file.Name()}, must.Get(encryption.ReadKeys(file.Name()))
	}
	harness.Main(m)
}

const tableName = "things"

// entities maps each key to its ETag and its content.
type entities map[string]string

func read(t *testing.T, n *harness.Node) (entities, error) {
	found := make(entities)
	for e, err := range harness.Client(t, n.Endpoint).Table(tableName).Query(t.Context(), client.Query{}) {
		if err != nil {
			return found, err
		}
		found[e.PartitionKey+"/"+e.RowKey] = fmt.Sprintf("%s %x", e.ETag, sha256.Sum256(fmt.Append(nil, e.Properties)))
	}
	return found, nil
}

func mustRead(t *testing.T, n *harness.Node) (found entities) {
	t.Helper()
	n.Eventually("the table to be read", func() (err error) {
		found, err = read(t, n)
		return err
	})
	return found
}

// same counts the entities that are identical in other.
func (e entities) same(other entities) (count int) {
	for key, content := range e {
		if other[key] == content {
			count++
		}
	}
	return count
}

func (e entities) mustEqual(t *testing.T, got entities) {
	t.Helper()
	if same := e.same(got); same != len(e) || len(got) != len(e) {
		t.Fatalf("of %d entities, %d were read as written, and %d others", len(e), same, len(got)-same)
	}
}

// write adds batches of 20 entities of a kilobyte that doesn't compress. It also changes and deletes some from the batch before.
func write(t *testing.T, n *harness.Node, from, to int) {
	t.Helper()
	table := harness.Client(t, n.Endpoint).Table(tableName)
	for batch := from; batch < to; batch++ {
		var ops []client.Operation
		random := rand.NewChaCha8([32]byte{byte(batch)})
		for row := range 20 {
			content := make([]byte, 1000)
			_, _ = random.Read(content)
			properties := []client.Property{{Name: "Content", Value: content}, {Name: "Row", Value: int32(row)}}
			ops = append(ops, client.Insert(client.Entity{PartitionKey: fmt.Sprint(batch), RowKey: fmt.Sprint(row), Properties: properties}))
		}
		_, err := table.Batch(t.Context(), ops...)
		if must.OK(t, err); batch > 0 {
			before := fmt.Sprint(batch - 1)
			_, err = table.Batch(t.Context(), client.Delete(before, "0", client.AnyETag), client.Replace(client.Entity{PartitionKey: before, RowKey: "1"}, client.AnyETag))
			must.OK(t, err)
		}
	}
}

// startFilled returns a cluster whose nodes have entities both in table files and in write-ahead logs.
func startFilled(t *testing.T, o harness.Options) (*harness.Cluster, entities) {
	c := harness.StartCluster(t, o)
	must.OK(t, harness.Client(t, c.Nodes[0].Endpoint).CreateTable(t.Context(), tableName))
	write(t, c.Nodes[0], 0, 30)
	for _, n := range c.Nodes {
		n.Stop()
	}
	for _, n := range c.Nodes {
		n.Start()
	}
	c.WaitReady()
	must.OK(t, harness.Client(t, c.Nodes[0].Endpoint).CreateTable(t.Context(), "later"))
	write(t, c.Nodes[0], 30, 40)
	return c, mustRead(t, c.Nodes[0])
}

// wantRebuilt waits for a node to have been replaced, and checks that every replica is then whole.
func wantRebuilt(t *testing.T, c *harness.Cluster, n *harness.Node, want entities, why string) {
	t.Helper()
	n.WaitForLog(`starting as a new node.*` + why)
	n.WaitReady()
	c.Shell().AwaitHealth("healthy", len(c.Nodes))
	want.mustEqual(t, mustRead(t, n))
	c.Shell().Run("cluster", "verify")
}

// hashes leaves out the lock file, which any start may make.
func hashes(t *testing.T, dir string) map[string][sha256.Size]byte {
	sums := harness.Hashes(t, dir)
	maps.DeleteFunc(sums, func(file string, _ [sha256.Size]byte) bool { return filepath.Base(file) == "trestle.lock" })
	return sums
}
