//go:build unix

package cli_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"trestle/test/harness"
	"trestle/test/must"
)

func TestLocalClusterScript(t *testing.T) {
	t.Parallel()
	path := filepath.Join("..", "..", "deploy", "local-cluster.sh")
	_, err := os.Stat(path) // This also tells the test cache that the result depends on the script.
	must.OK(t, err)
	dir, port := filepath.Join(t.TempDir(), "my cluster"), harness.Ports(t)
	for _, use := range []func(connectionString string){
		func(connection string) { writeNote(t, connection, nil) },
		func(connection string) { wantNote(t, connection) },
	} {
		cmd := harness.Command(t, []string{"TRESTLE=" + harness.Binary(t)})
		cmd.Path, cmd.Args = path, []string{path, dir, strconv.Itoa(port)}
		script := harness.Start(t, "local-cluster.sh", cmd)
		t.Cleanup(func() { script.Stop() })
		connection := strings.TrimSpace(script.WaitForLog(connectionStringPattern)[0])
		script.WaitForLog(`(?s)(msg=ready.*){3}`)
		use(connection)
		wantCleanStop(t, script)
		if isListening(harness.Host, port) || isListening(harness.Host, port+10) || isListening(harness.Host, port+20) {
			t.Fatal("a node outlived the script")
		}
	}
}
