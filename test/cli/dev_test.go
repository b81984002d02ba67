package cli_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"trestle/proto/tablepb"
	"trestle/server"
	"trestle/server/secret"
	"trestle/test/harness"
	"trestle/test/internal/note"
	"trestle/test/must"
)

func TestDevPrintsOnlyItsConnectionString(t *testing.T) {
	port := harness.Ports(t)
	cmd := harness.NewShell(t).Command("dev", "--port", strconv.Itoa(port))
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = t.TempDir(), &stderr
	pipe, err := cmd.StdoutPipe()
	must.OK(t, err)
	must.OK(t, cmd.Start())
	defer time.AfterFunc(must.Timeout, func() { _ = cmd.Process.Kill() }).Stop()
	stdout := bufio.NewReader(pipe)
	first, _ := stdout.ReadString('\n')
	if cmd.Process.Signal(os.Interrupt) != nil { // Windows cannot send it.
		must.OK(t, cmd.Process.Kill())
	}
	rest, _ := io.ReadAll(stdout)
	if err := cmd.Wait(); err != nil && os.PathSeparator == '/' {
		t.Errorf("after Ctrl-C: %v", err)
	}

	want := fmt.Sprintf("DefaultEndpointsProtocol=http;AccountName=devstoreaccount1;AccountKey=%s;"+
		"TableEndpoint=http://127.0.0.1:%d/devstoreaccount1\n", tablepb.DevKey, port)
	if got := first + string(rest); got != want {
		t.Errorf("the output is %q, want %q", got, want)
	}
	want = fmt.Sprintf("Trestle is ready, with its data in ./trestle-data. Ctrl-C stops it.\nIts console is at http://127.0.0.1:%d/\n"+
		"For .NET, use DefaultEndpointsProtocol=http;AccountName=devstoreaccount1;AccountKey=%s;TableEndpoint=http://devstoreaccount1.localhost:%d\n",
		port+4, tablepb.DevKey, port)
	if stderr.String() != want {
		t.Errorf("standard error has %q, want %q", &stderr, want)
	}
	_, err = os.Stat(filepath.Join(cmd.Dir, "trestle-data", "node1"))
	must.OK(t, err)
}

func TestDevKeepsItsDataAcrossRestarts(t *testing.T) {
	data := t.TempDir()
	dev, connection := startDev(t, "--data", data, "--port", freePort(t), "--ranges", "2")
	note.Write(t, connection, nil)
	dev.Kill()

	dev, connection = startDev(t, "--data", data, "--port", freePort(t))
	note.Want(t, connection)
	dev.StopCleanly()

	dev, connection = startDev(t, "--data", data, "--port", freePort(t), "--ranges", "4")
	note.Want(t, connection)
	dev.WaitForLog("--ranges applies only to a new data directory")
}

func TestDevInMemoryStartsEmpty(t *testing.T) {
	port := freePort(t)
	for range 2 {
		dev, connection := startDev(t, "--in-memory", "--port", port)
		note.Write(t, connection, nil) // It fails if the table exists.
		note.Want(t, connection)
		dev.StopCleanly()
	}
}

func TestOnlyRESTAndGRPCFollowDevsHost(t *testing.T) {
	needOtherHost(t)
	port := harness.Ports(t)
	_, connection := startDev(t, "--in-memory", "--host", otherHost, "--port", strconv.Itoa(port))
	wantHosts(t, port, [5]string{otherHost, otherHost, harness.Host, harness.Host, harness.Host})
	note.Write(t, connection, nil)
	note.Want(t, connection)
}

func TestDevTellsItsUserTheSecretWhileItRuns(t *testing.T) {
	harness.Binary(t) // The go command needs the real home.
	home := t.TempDir()
	for _, name := range []string{"HOME", "XDG_CACHE_HOME", "LocalAppData"} {
		t.Setenv(name, home)
	}
	port := harness.Ports(t)
	dev, _ := startDev(t, "--in-memory", "--port", strconv.Itoa(port))
	harness.NewShell(t).Refuses("cannot listen", "dev", "--in-memory", "--port", strconv.Itoa(port))

	var record struct {
		Nodes  []string `json:"nodes"`
		Secret string   `json:"clusterSecret"`
	}
	recordPath := filepath.Join(must.Get(os.UserCacheDir()), "trestle", fmt.Sprintf("dev-%d.json", port))
	must.OK(t, json.Unmarshal(must.Get(os.ReadFile(recordPath)), &record))
	secrets, err := secret.Parse(record.Secret)
	must.OK(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), must.Timeout)
	defer cancel()
	if _, err := server.Init(ctx, secrets, record.Nodes, server.Genesis{Replicas: 1, Ranges: 1}); !errors.Is(err, server.ErrAlreadyInitialized) {
		t.Errorf("with the recorded secret, the node says %v", err)
	}
	if os.PathSeparator != '/' {
		return // Windows has neither permission bits nor SIGTERM.
	}
	must.OK(t, filepath.Walk(home, func(path string, info fs.FileInfo, err error) error {
		if err == nil && path != home && info.Mode()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
	dev.StopCleanly()
	if _, err := os.Stat(recordPath); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after the exit, looking for the record gives %v", err)
	}
}

func TestDevCluster(t *testing.T) {
	t.Parallel()
	port := harness.Ports(t)
	flags := []string{"--nodes", "3", "--data", t.TempDir(), "--port", strconv.Itoa(port)}
	dev, connection := startDev(t, append(flags, "--grpc-endpoints")...)
	nodes := make([]harness.Endpoint, 3)
	for i := range nodes {
		nodes[i] = harness.Endpoint{Port: port + 10*i, Account: tablepb.DevAccount, Key: tablepb.DevKey}
		dev.WaitForLog(fmt.Sprintf(`node %d: pid \d+, endpoint %s\n`, i+1, nodes[i].REST()))
		must.OK(t, nodes[i].Ready())
	}
	if want := "GrpcEndpoint=" + nodes[0].GRPC() + "," + nodes[1].GRPC() + "," + nodes[2].GRPC(); !strings.HasSuffix(connection, want) {
		t.Errorf("the connection string is %s, want it to end in %s", connection, want)
	}

	killed := (&harness.Dev{Process: dev}).Child(1)
	must.OK(t, killed.Kill())
	note.Write(t, connection, nil)
	if restarted := dev.WaitForLog(`node 2: ended .* again in 3s\n(?s:.*)node 2: pid (\d+)`)[1]; restarted == strconv.Itoa(killed.Pid) {
		t.Errorf("the new pid is the old one, %s", restarted)
	}
	dev.Eventually("node 2 to be ready again", nodes[1].Ready)
	note.Want(t, nodes[1].ConnectionString())

	dev.Kill()
	for _, node := range nodes {
		waitUntilClosed(t, node.Port, node.Port+server.ClusterPortOffset, node.Port+server.GossipPortOffset)
	}
	dev, connection = startDev(t, flags...)
	note.Want(t, connection)
	dev.StopCleanly()
	for _, node := range nodes {
		if isListening(harness.Host, node.Port+server.ClusterPortOffset) {
			t.Errorf("the node on port %d outlived its parent", node.Port)
		}
	}
}

func TestDevRefusesANameThatAWebPageCouldRebind(t *testing.T) {
	t.Parallel()
	dev := harness.StartDev(t, "--in-memory", "--domain", "Mine.example.com")
	signed := dev.Shell(t).Run("sas", "account", "--permissions", "l")
	for host, want := range map[string]int{
		"localhost:1": 200, "[::1]:1": 200, "azurite": 200, "host.docker.internal:1": 200, "page.example.com:1": 403, "localhost.example.com.": 403,
		"db.mine.example.com": 200, "notmine.example.com": 403, "trestle.localhost": 200, "devstoreaccount1.localhost": 200,
	} {
		for _, url := range []string{dev.REST() + "/Tables?$format=application/json&" + signed, dev.Admin("/metrics")} {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
			must.OK(t, err)
			request.Host = host
			response, err := http.DefaultClient.Do(request)
			must.OK(t, err)
			if must.OK(t, response.Body.Close()); response.StatusCode != want {
				t.Errorf("as %s, %s answers %d, want %d", host, request.URL.Path, response.StatusCode, want)
			}
		}
	}
}
