//go:build damage

package damage_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"trestle/client"
	"trestle/test/harness"
	"trestle/test/must"
)

const (
	keyFlag       = "--encryption-key-file"
	plantedTable  = "PlantedTable"
	plantedName   = "PlantedProperty"
	plantedValue  = "a planted value"
	plantedRowKey = "a planted key"
)

// tellTales returns the files under a directory that show one of some texts, or that Pebble could read.
// Compression may hide a text, so every file but a few known ones must also begin with a header and then look random.
func tellTales(t *testing.T, dir string, texts ...string) (found []string) {
	t.Helper()
	texts = append(texts, plantedTable, strings.ToLower(plantedTable), plantedName, plantedValue, plantedRowKey, tableName, "leveldb", "pebble")
	must.OK(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path) // It may be a folder, or gone.
		if err != nil || len(content) == 0 {
			return nil
		}
		rest, encrypted := bytes.CutPrefix(content, []byte("trestle\x00enc\x01"))
		known := slices.Contains([]string{"identity.json", "peers.json", "development.json"}, entry.Name()) || strings.HasPrefix(entry.Name(), "catalog-")
		if !known && (!encrypted || bytes.Contains(rest, make([]byte, 6))) ||
			slices.ContainsFunc(texts, func(text string) bool { return bytes.Contains(content, []byte(text)) }) {
			found = append(found, entry.Name())
		}
		return nil
	}))
	return found
}

func plant(t *testing.T, e harness.Endpoint) {
	t.Helper()
	c := harness.Client(t, e)
	must.OK(t, c.CreateTable(t.Context(), plantedTable))
	_, err := c.Table(plantedTable).Apply(t.Context(), client.Insert(client.Entity{
		PartitionKey: plantedRowKey, RowKey: plantedRowKey, Properties: []client.Property{{Name: plantedName, Value: plantedValue}},
	}))
	must.OK(t, err)
}

// awaitStatus returns the submatches of a line of the cluster's status.
func awaitStatus(t *testing.T, c *harness.Cluster, line string) (match []string) {
	t.Helper()
	must.Eventually(t, "the status to say "+line, func() error {
		output := c.Shell().Try("cluster", "status").Stdout
		if match = regexp.MustCompile("(?m)^" + line + "$").FindStringSubmatch(output); match == nil {
			return errors.New(output)
		}
		return nil
	})
	return match
}

func TestARunningClusterIsEncryptedAndItsKeyRotated(t *testing.T) {
	if *encrypted {
		t.Skip("it starts without a key")
	}
	t.Parallel()
	// The short logs have a node that is rebuilt take snapshots.
	c := harness.StartCluster(t, harness.Options{ServeFlags: []string{"--raft-log-size", "16KiB"}, InitFlags: []string{"--ranges", "1"}})
	first, keyFile, oldKey, newKey := c.Nodes[0], filepath.Join(t.TempDir(), "keys"), harness.NewEncryptionKey(), harness.NewEncryptionKey()
	secrets := []string{first.Account, first.Key, string(must.Get(base64.StdEncoding.DecodeString(first.Key))), c.Secret, oldKey, newKey}
	wantNothingShown := func() {
		t.Helper()
		for _, n := range c.Nodes {
			must.Equal(t, tellTales(t, n.Dir, secrets...), nil)
			must.Equal(t, strings.Contains(n.Log(), oldKey) || strings.Contains(n.Log(), newKey), false)
		}
	}
	plant(t, first.Endpoint)
	must.OK(t, harness.Client(t, first.Endpoint).CreateTable(t.Context(), tableName))
	write(t, first, 0, 3)
	must.Contain(t, fmt.Sprint(tellTales(t, first.Dir, secrets...)), "catalog-", ".log", "MANIFEST", "SEALS")

	harness.WriteKeyFile(t, keyFile, oldKey)
	for _, n := range c.Nodes {
		n.Stop()
		n.Env = []string{"TRESTLE_ENCRYPTION_KEY_FILE=" + keyFile}
		if n.StartAndWait(); n == first {
			awaitStatus(t, c, `Node \w+ is not encrypted\.`)
		}
	}
	oldID := awaitStatus(t, c, `Every node is encrypted with key (\w+)\.`)[1]
	wantNothingShown()

	// Nodes keep their keys if the file is replaced rather than added to.
	harness.WriteKeyFile(t, keyFile, newKey)
	newID := awaitStatus(t, c, `Node \w+ could not start again with its key file: the data directory is encrypted with key `+oldID+`, but the key file has only (\w+)\.`)[1]
	harness.WriteKeyFile(t, keyFile, newKey, oldKey)
	write(t, first, 3, 6)
	awaitStatus(t, c, `Every node is encrypted with key `+newID+`\. Only the first key of the key file is needed now\.`)
	must.OK(t, errors.Join(first.HasMetric("trestle_encrypted 1"), first.HasMetric("trestle_encryption_pending_bytes 0")))
	write(t, first, 6, 7)
	want := mustRead(t, first)
	wantNothingShown()

	// A wrong key comes before damage, which the node would otherwise act on. And a damaged header is no wrong key.
	first.Kill()
	manifest := first.Newest("state", "MANIFEST-*")
	const inKeyID = 15.5
	harness.Flip.To(t, manifest, inKeyID/float64(must.Get(os.Stat(manifest)).Size()))
	before, serve := hashes(t, first.Dir), []string{"serve", "--data", first.Dir, "--port", fmt.Sprint(first.Port), "--log-level", "error"}
	wrong := filepath.Join(t.TempDir(), "keys")
	harness.WriteKeyFile(t, wrong, oldKey)
	for _, command := range [][]string{serve, {"recover", "--yes", "--data", first.Dir, "--to", t.TempDir()}} {
		c.Shell().Refuses("is encrypted with key "+newID+": name the file that has it with "+keyFlag, command...)
		c.Shell().Refuses("is encrypted with key "+newID+", but the key file has only "+oldID, append(command, keyFlag, wrong)...)
	}
	must.Equal(t, hashes(t, first.Dir), before)
	must.Contain(t, must.ReadFile(t, first.Dir, "identity.json"), `"format": 2`)

	harness.WriteKeyFile(t, keyFile, newKey)
	recovered := harness.NewCluster(t, harness.Options{ServeFlags: []string{keyFlag, keyFile}}).AddNode()
	c.Shell().Run("recover", "--yes", "--data", first.Dir, "--to", recovered.Dir, keyFlag, keyFile)
	must.Equal(t, tellTales(t, recovered.Dir, secrets...), nil)
	recovered.Key = first.Key
	recovered.Start()
	first.Start()
	wantRebuilt(t, c, first, want, "state/MANIFEST-")
	want.mustEqual(t, mustRead(t, recovered))
	wantNothingShown()

	// What a node has set aside stays as it is.
	harness.WriteKeyFile(t, keyFile, "plain", newKey)
	awaitStatus(t, c, `Node \w+ is not encrypted, but for its damaged-\* folders, which are encrypted with key `+newID+`\.`)
	first.Kill()
	first.Env = nil
	first.StartAndWait()
	want.mustEqual(t, mustRead(t, first))
	must.Contain(t, must.ReadFile(t, first.Dir, "identity.json"), `"format": 1`)
}

func TestADevelopmentClusterIsEncrypted(t *testing.T) {
	t.Parallel()
	dir, keyFile, sh := t.TempDir(), filepath.Join(t.TempDir(), "keys"), harness.NewShell(t)
	harness.WriteKeyFile(t, keyFile, harness.NewEncryptionKey())
	dev := harness.StartDev(t, "--data", dir, keyFlag, keyFile)
	plant(t, dev.Endpoint)
	must.Equal(t, tellTales(t, dir, dev.Account, "clusterSecret"), nil)
	dev.Stop()
	must.Equal(t, tellTales(t, dir, dev.Account), nil)

	command := []string{"dev", "--data", dir, "--port", fmt.Sprint(dev.Port)}
	sh.Refuses("is encrypted with key", command...)
	sh.Refuses(keyFlag+" is empty", append(command, keyFlag, "")...)
	sh.Refuses("line 1 is not a key", append(command, keyFlag, must.TempFile(t, "short"))...)
	sh.Refuses("must not be inside the data directory", append(command, keyFlag, must.WriteFile(t, filepath.Join(dir, "keys"), must.ReadFile(t, keyFile)))...)
}
