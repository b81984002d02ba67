//go:build packages && linux

package packages

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"trestle/proto/tablepb"
	"trestle/server/secret"
	"trestle/test/harness"
	"trestle/test/internal/note"
	"trestle/test/must"
)

func TestImage(t *testing.T) {
	dir, image := t.TempDir(), "trestle:"+version(t)
	storage := []string{"--storage-driver=vfs", "--root=" + filepath.Join(dir, "root"), "--runroot=" + filepath.Join(dir, "run")}
	buildah := func(args ...string) *exec.Cmd { return command(dir, "buildah", slices.Concat(storage, args)...) }
	t.Setenv("BUILDAH_ISOLATION", "chroot")
	build(t, "image", "BUILDER=buildah "+strings.Join(storage, " "))

	var inspected struct {
		OCIv1 struct {
			Config struct {
				User       string
				Entrypoint []string
			}
		}
	}
	must.OK(t, json.Unmarshal([]byte(output(t, buildah("inspect", "--type=image", image))), &inspected))
	config := inspected.OCIv1.Config
	if config.User != "65532:65532" || !slices.Equal(config.Entrypoint, []string{"/trestle"}) {
		t.Fatalf("the chart relies on the image's user and entrypoint, which are %+v", config)
	}
	// Buildah takes the user, the directory and the environment from the image, but not the entrypoint.
	newContainer := func(t *testing.T) (run func(args ...string) *exec.Cmd) {
		container, env := output(t, buildah("from", "--pull-never", image)), "--env=TRESTLE_CLUSTER_SECRET="+secret.Generate()
		return func(args ...string) *exec.Cmd {
			return buildah(slices.Concat([]string{"run", env, container, "--"}, config.Entrypoint, args)...)
		}
	}

	wantVersion(t, newContainer(t)("version"), checkout)

	t.Run("dev", func(t *testing.T) {
		run := newContainer(t)
		dev := start(t, run("dev", "--host", "0.0.0.0", "--nodes", "3"))
		connection := dev.WaitForConnectionString()
		note.Write(t, connection, nil)
		note.Want(t, connection)
		must.Contain(t, output(t, run("cluster", "status")), "127.0.0.1:10022")
		stopContainer(t, dev)
	})

	t.Run("serve", func(t *testing.T) {
		run, serve := newContainer(t), []string{"serve", "--data", "/var/lib/trestle"}
		node := start(t, run(serve...))
		node.WaitForLog("msg=listening")
		connection := output(t, run("init", "--join", "127.0.0.1:10002", "--replicas", "1"))
		node.WaitForLog("msg=ready")
		note.Write(t, connection, nil)
		stopContainer(t, node)
		start(t, run(serve...)).WaitForLog("msg=ready")
		note.Want(t, connection)
	})

	t.Run("roots", func(t *testing.T) {
		connection := "AccountName=mock;AccountKey=" + tablepb.DevKey + ";TableEndpoint=" + startBadlySignedServer(t) + "/mock"
		refusal, _ := newContainer(t)("bench", "--connection-string", connection).CombinedOutput()
		must.Contain(t, string(refusal), `while trying to verify candidate authority certificate "ISRG Root X2"`)
	})
}

// stopContainer signals the entrypoint, as an engine would. Given the signal itself, buildah would kill it.
func stopContainer(t *testing.T, buildah *harness.Process) {
	t.Helper()
	pid := strconv.Itoa(buildah.Pid())
	for !strings.HasPrefix(must.ReadFile(t, "/proc", pid, "cmdline"), "/trestle") {
		pid = output(t, command("/", "pgrep", "--oldest", "--parent", pid))
	}
	must.Contain(t, must.ReadFile(t, "/proc", pid, "status"), "Uid:\t65532\t65532")
	output(t, command("/", "kill", pid))
	if code := buildah.Wait(); code != 0 {
		t.Fatalf("the exit code after SIGTERM is %d", code)
	}
}

// startBadlySignedServer has a certificate that names a public authority as its issuer, but is signed with its own key.
// Every client refuses it, and one that knows the authority says that it tried. That shows its roots with no network.
func startBadlySignedServer(t *testing.T) (url string) {
	t.Helper()
	block, _ := pem.Decode([]byte(must.ReadFile(t, "/usr/share/ca-certificates/mozilla/ISRG_Root_X2.crt")))
	authority, err := x509.ParseCertificate(block.Bytes)
	must.OK(t, err)
	key, err := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	must.OK(t, err)
	leaf := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, leaf, &x509.Certificate{RawSubject: authority.RawSubject}, key.Public(), key)
	must.OK(t, err)

	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL
}
