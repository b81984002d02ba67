package backup_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"trestle/client"
	"trestle/proto/clusterpb"
	"trestle/proto/tablepb"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

func newIdentity(t *testing.T) (file, recipient string) {
	identity, err := age.GenerateX25519Identity()
	must.OK(t, err)
	return must.WriteFile(t, filepath.Join(t.TempDir(), "key"), []byte(identity.String())), identity.Recipient().String()
}

func TestARestoreBringsBackEverythingInAClusterOfAnotherShape(t *testing.T) {
	t.Parallel()
	from, to, dir := startSingle(t, 5), startSite(t, harness.Options{}), filepath.Join(t.TempDir(), "new", "monday")
	fill(t, from.Client, "Dense", 3000, 500)
	fill(t, from.Client, "Sparse", 300, 1)
	fill(t, from.Client, "Empty", 0, 1)
	from.run("account", "create", "shop", "--rate-limit=5000")
	azure := driver.Azure(t, from.Nodes[0].Endpoint)
	_, err := azure.NewClient("Dense").SetAccessPolicy(t.Context(), &aztables.SetAccessPolicyOptions{TableACL: []*aztables.SignedIdentifier{{ID: new("read")}}})
	must.OK(t, err)
	_, err = azure.SetProperties(t.Context(), aztables.ServiceProperties{Cors: []*aztables.CorsRule{{
		AllowedOrigins: new("*"), AllowedMethods: new("GET"), AllowedHeaders: new(""), ExposedHeaders: new(""), MaxAgeInSeconds: new(int32(5)),
	}}}, nil)
	must.OK(t, err)
	identity, recipient := newIdentity(t)
	otherIdentity, _ := newIdentity(t)

	stdout, _ := from.run("backup", dir, "--encrypt-keys-to", recipient)
	must.Contain(t, stdout, "Backed up 2 accounts, 3 tables and 3300 entities", "with encrypted account keys")
	want := catalog(t, from.operator())
	wantNoSecrets(t, dir, want, from.Secret)
	stdout, _ = to.run("backup", "verify", dir, "--identity", identity)
	must.Contain(t, stdout, "testaccount  Sparse  300\n", "is whole")

	to.wantRefusal("decrypt the account keys", "backup", "verify", dir, "--identity", otherIdentity)
	to.wantRefusal("decrypt the account keys", "restore", dir, "--identity", otherIdentity)
	to.wantRefusal("give --identity to restore them", "restore", dir)
	to.run("restore", dir, "--table=sparse")
	stdout, stderr := to.run("restore", dir, "--identity", identity)
	must.Contain(t, stdout, "Restored 2 accounts, 2 tables and 3000 entities")
	must.Contain(t, stderr, "Account testaccount already exists, and keeps its keys", "Table Sparse of account testaccount was restored before")
	for _, table := range from.tables() {
		wantSame(t, digest(t, from.Client, table), to.Client, table)
	}
	got := catalog(t, to.operator())
	want.Accounts[1].Keys = got.Accounts[1].Keys // The client has just shown that these are its own.
	if diff := cmp.Diff(want, got, protocmp.Transform(), protocmp.IgnoreFields(want, "revision", "next_id"),
		protocmp.IgnoreFields(&clusterpb.TableLayout{}, "id", "seed"), protocmp.IgnoreFields(&clusterpb.Table{}, "origin")); diff != "" {
		t.Errorf("the catalog differs (-want +got):\n%s", diff)
	}

	old, err := from.Table("Dense").Get(t.Context(), "0", "000000000")
	must.OK(t, err)
	_, err = to.Table("Dense").Replace(t.Context(), client.Entity{PartitionKey: "0", RowKey: old.RowKey}, old.ETag)
	must.OK(t, err)
	changed := digest(t, to.Client, "Dense")
	stdout, stderr = to.run("restore", dir, "--identity", identity)
	must.Contain(t, stdout+stderr, "No table was changed: 3 tables had already been restored", "Table Dense of account testaccount was restored before")
	to.wantRefusal("never overwrites", "restore", dir, "--table=Sparse", "--as=dense")
	to.run("restore", dir, "--account=testaccount", "--table=Dense", "--as=DenseOfMonday")
	wantSame(t, changed, to.Client, "Dense")
	wantSame(t, digest(t, from.Client, "Dense"), to.Client, "DenseOfMonday")
	to.run("cluster", "verify")
}

func wantNoSecrets(t *testing.T, dir string, catalog *clusterpb.ReadCatalogResponse, clusterSecret string) {
	t.Helper()
	var manifest struct {
		Backup struct{ Accounts []struct{ Record []byte } }
	}
	must.OK(t, json.Unmarshal(must.Get(os.ReadFile(filepath.Join(dir, "manifest.json"))), &manifest))
	all := manifest.Backup.Accounts[0].Record
	files, err := os.ReadDir(dir)
	must.OK(t, err)
	for _, file := range files {
		all = append(all, must.Get(os.ReadFile(filepath.Join(dir, file.Name())))...)
	}
	for _, key := range append(catalog.Accounts[0].Keys, []byte(clusterSecret)) {
		if bytes.Contains(all, key) || bytes.Contains(all, []byte(base64.StdEncoding.EncodeToString(key))) {
			t.Error("the backup has a secret in the clear")
		}
	}
}

func TestAccountsGetNewKeysRatherThanNoneOrPublishedOnes(t *testing.T) {
	t.Parallel()
	dev, to := harness.StartDev(t, "--in-memory"), startSingle(t, 1)
	from := &site{Client: harness.Client(t, dev.Endpoint), t: t, sh: harness.NewShell(t, "TRESTLE_JOIN="+dev.Address(0))}
	fill(t, from.Client, "Orders", 10, 5)
	identity, recipient := newIdentity(t)
	withKeys, without := t.TempDir(), t.TempDir()
	from.run("backup", withKeys, "--encrypt-keys-to", recipient)
	stdout, _ := from.run("backup", without)
	must.Contain(t, stdout, "without account keys")
	to.wantRefusal("has no account keys", "restore", without, "--identity", identity)

	for _, args := range [][]string{{withKeys, "--identity", identity}, {withKeys, "--new-keys"}, {without}} {
		_, stderr := to.run(append([]string{"restore"}, args...)...)
		must.Contain(t, stderr, "Account devstoreaccount1 has new keys")
		keys, _ := to.run("account", "keys", tablepb.DevAccount)
		if strings.Contains(keys, tablepb.DevKey) {
			t.Errorf("%q restored the published key", args)
		}
		key, _ := to.run("account", "keys", tablepb.DevAccount, "--key=1")
		restored := harness.Client(t, harness.Endpoint{Port: to.Nodes[0].Port, Account: tablepb.DevAccount, Key: strings.TrimSpace(key)})
		wantSame(t, digest(t, from.Client, "Orders"), restored, "Orders")
		to.run("account", "delete", tablepb.DevAccount, "--yes")
	}
}

func TestBadInputChangesNothing(t *testing.T) {
	t.Parallel()
	s, parent := startSingle(t, 2), t.TempDir()
	fill(t, s.Client, "Orders", 100, 1)
	stdout, _ := s.run("backup", parent, "--dated", "--verify", "--json")
	var made struct{ Location string }
	must.OK(t, json.Unmarshal([]byte(stdout), &made))
	dir := made.Location
	if filepath.Dir(dir) != parent {
		t.Fatalf("the backup is at %q, want a folder of %q", dir, parent)
	}
	for want, args := range map[string][]string{
		"is not empty":                     {"backup", dir},
		`not a "gs" URL`:                   {"backup", "gs://bucket"},
		"needs a bucket":                   {"backup", "s3://"},
		"endpoint must be":                 {"backup", "s3://bucket", "--s3-endpoint=127.0.0.1"},
		"is a directory":                   {"backup", t.TempDir(), "--s3-endpoint=http://127.0.0.1"},
		"takes a public key":               {"backup", t.TempDir(), "--encrypt-keys-to="},
		"one that did not finish":          {"restore", t.TempDir()},
		"backups need a place":             {"backup", filepath.Dir(must.WriteFile(t, filepath.Join(t.TempDir(), "notes.txt"), ""))},
		"--encrypt-to takes a public":      {"backup", t.TempDir(), "--encrypt-to=age1"},
		"--every needs --follow":           {"backup", t.TempDir(), "--every=1h"},
		"say which backups to keep":        {"backup", "prune", parent},
		"--keep must be at least 1":        {"backup", "prune", parent, "--keep=0"},
		"has no backups":                   {"backup", "prune", t.TempDir(), "--keep=1"},
		`has no backup "a1"`:               {"restore", parent, "--id=a1"},
		`only "trestle backup --follow"`:   {"restore", parent, "--as-of=9999-01-01T00:00:00Z"},
		"Orders of account testaccount al": {"restore", dir},
		`has no table "Other"`:             {"restore", dir, "--table=Other"},
		`has no account "other"`:           {"restore", dir, "--account=other"},
		"--as needs --table":               {"restore", dir, "--as=Other"},
		"--table is empty":                 {"restore", dir, "--table="},
		"invalid characters":               {"restore", dir, "--table=Orders", "--as=a-b"},
		"is not an identity":               {"restore", dir, "--identity", filepath.Join(dir, "manifest.json")},
	} {
		s.wantRefusal(want, args...)
	}

	must.OK(t, s.DeleteTable(t.Context(), "Orders"))
	parts, manifest := partsOf(t, dir), filepath.Join(dir, "manifest.json")
	last := must.Get(os.ReadFile(parts[1]))
	flipped := slices.Clone(last)
	flipped[len(flipped)/2] ^= 4
	for _, damage := range []struct {
		path    string
		content []byte
	}{
		{parts[1], flipped}, {parts[1], last[:len(last)-1]}, {parts[1], must.Get(os.ReadFile(parts[0]))}, {parts[1], nil},
		{manifest, bytes.ReplaceAll(must.Get(os.ReadFile(manifest)), []byte(`"started": "2`), []byte(`"started": "3`))},
	} {
		whole := must.Get(os.ReadFile(damage.path))
		if must.WriteFile(t, damage.path, damage.content); damage.content == nil {
			must.OK(t, os.Remove(damage.path))
		}
		want := "the backup is damaged: " + filepath.Base(damage.path)
		s.wantRefusal(want, "backup", "verify", dir)
		s.wantRefusal(want, "restore", dir)
		s.wantRefusal(want, "restore", dir, "--table=Orders")
		must.WriteFile(t, damage.path, whole)
	}
	if tables := catalog(t, s.operator()).Tables; len(tables) > 0 {
		t.Errorf("restores that were refused have left %v", tables)
	}
	s.run("restore", dir)
}
