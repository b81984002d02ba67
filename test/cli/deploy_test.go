//go:build unix

package cli_test

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"trestle/test/harness"
	"trestle/test/internal/note"
	"trestle/test/must"
)

func TestLocalClusterScript(t *testing.T) {
	t.Parallel()
	path := filepath.Join("..", "..", "deploy", "local-cluster.sh")
	_, err := os.Stat(path) // This also tells the test cache that the result depends on the script.
	must.OK(t, err)
	dir, port := filepath.Join(t.TempDir(), "my cluster"), harness.Ports(t)
	for _, use := range []func(connectionString string){
		func(connection string) { note.Write(t, connection, nil) },
		func(connection string) { note.Want(t, connection) },
	} {
		cmd := harness.NewShell(t, "TRESTLE="+harness.Binary(t)).Command()
		cmd.Path, cmd.Args = path, []string{path, dir, strconv.Itoa(port)}
		script := harness.Start(t, "local-cluster.sh", cmd)
		t.Cleanup(func() { script.Stop() })
		connection := script.WaitForConnectionString()
		script.WaitForLog(`(?s)(msg=ready.*){3}`)
		use(connection)
		script.StopCleanly()
		if isListening(harness.Host, port) || isListening(harness.Host, port+10) || isListening(harness.Host, port+20) {
			t.Fatal("a node outlived the script")
		}
	}
}
