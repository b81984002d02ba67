//go:build faults && linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"trestle/proto/clusterpb"
	"trestle/server"
	"trestle/server/secret"
	"trestle/test/harness"
	"trestle/test/must"
)

const (
	adminTimeout = 4 * time.Second
	// A status asks every node about every range, which is too much to do without a pause.
	statusPause = 100 * time.Millisecond
)

// lab is a cluster whose nodes each have a network, a disk and a clock that can be broken.
type lab struct {
	*harness.Cluster
	t      *testing.T
	began  time.Time
	clocks string
	// keys are the lines of keyFile.
	keyFile string
	keys    []string
	// jumps are the times at which clocks may have been wrong.
	jumps        []period
	admins       []clusterpb.AdminServiceClient
	reporters    []clusterpb.NodeServiceClient
	addingRouter bool
	// links names the network device that leads to each node.
	links []string
	// diskWasLow is set once the cluster may have purged deleted tables to make room.
	diskWasLow atomic.Bool

	mu       sync.Mutex
	timeline []string
	// evidence is the directory of what is kept of a failure, once there is one.
	evidence string
}

type diskKind int

const (
	realDisks diskKind = iota
	// memoryDisks can be filled.
	memoryDisks
	// encryptedDisks are memoryDisks whose nodes have a key from the start.
	encryptedDisks
)

func startLab(t *testing.T, disks diskKind, o harness.Options) *lab {
	l := &lab{t: t, began: time.Now(), clocks: t.TempDir()}
	t.Cleanup(l.keepLogs)
	nsenter, err := exec.LookPath("nsenter")
	must.OK(t, err)
	o.ServeFlags = append(o.ServeFlags, "--allow-plaintext")
	if l.keyFile = filepath.Join(t.TempDir(), "keys"); disks == encryptedDisks {
		l.newKey(harness.NewEncryptionKey())
		o.ServeFlags = append(o.ServeFlags, "--encryption-key-file", l.keyFile)
	}
	o.Machine = func(index int) harness.Machine {
		namespace, host := l.connect()
		machine := harness.Machine{
			Host: host, Enter: []string{nsenter, "--net=" + namespace}, Env: []string{"TRESTLE_FAULT_CLOCK_FILE=" + l.clockFile(index)},
		}
		if l.addingRouter {
			machine.Env = append(machine.Env, "TRESTLE_ROUTER_ONLY=true")
		} else if machine.Dir = t.TempDir(); disks != realDisks {
			l.mountDisk(machine.Dir)
		}
		return machine
	}
	l.Cluster = harness.StartCluster(t, o)
	for _, n := range l.Nodes {
		n.Quiet = true
		l.dial(n)
	}
	return l
}

func (l *lab) dial(n *harness.Node) {
	ring, err := secret.Parse(l.Secret)
	must.OK(l.t, err)
	conn, err := server.Dial(ring, n.Address(0))
	must.OK(l.t, err)
	l.t.Cleanup(func() { _ = conn.Close() })
	l.admins, l.reporters = append(l.admins, clusterpb.NewAdminServiceClient(conn)), append(l.reporters, clusterpb.NewNodeServiceClient(conn))
}

// addRouter starts a router-only node, which has no Dir. It meets every fault but those of disks.
func (l *lab) addRouter() {
	l.addingRouter = true
	n := l.AddNode()
	l.addingRouter = false
	l.start(n)
	n.WaitReady()
	l.dial(n)
}

func (l *lab) start(n *harness.Node) {
	n.Start()
	n.Quiet = true
}

func (l *lab) others(nodes ...*harness.Node) []*harness.Node {
	return slices.DeleteFunc(slices.Clone(l.Nodes), func(n *harness.Node) bool { return slices.Contains(nodes, n) })
}

// status asks one node.
func (l *lab) status(ctx context.Context, index int) (*clusterpb.StatusResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	return l.admins[index].Status(ctx, &clusterpb.StatusRequest{})
}

func (l *lab) drain(ctx context.Context, index int, req *clusterpb.DrainRequest) error {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	_, err := l.admins[index].Drain(ctx, req)
	return err
}

// nodeOf returns the running node that has an id, or nil.
func (l *lab) nodeOf(status *clusterpb.StatusResponse, id string) *harness.Node {
	for _, described := range status.GetNodes() {
		for _, n := range l.Nodes {
			if described.Up && described.Node.Id == id && described.Node.Address == n.Address(0) {
				return n
			}
		}
	}
	return nil
}

// await returns the first status that passes a check.
func (l *lab) await(what string, check func(*clusterpb.StatusResponse) error) (status *clusterpb.StatusResponse) {
	l.t.Helper()
	must.Eventually(l.t, what, func() (err error) {
		if status, err = l.status(l.t.Context(), 0); err == nil {
			err = check(status)
		}
		if err != nil {
			time.Sleep(statusPause)
		}
		return err
	})
	return status
}

// whole returns nil if every range has a leader and all the voters that it should, and each is up and caught up.
func whole(status *clusterpb.StatusResponse) error {
	if len(status.Ranges) < 2 {
		return errors.New("the node has yet to hear of the ranges")
	}
	for _, r := range status.Ranges {
		lags := func(m *clusterpb.Member) bool { return m.Voter && !slices.Contains(r.Healthy, m.Node) }
		if r.Leader == "" || len(r.Healthy) < int(r.Wanted) || slices.ContainsFunc(r.Range.Members, lags) {
			return fmt.Errorf("a range is not whole: %v\nthe nodes: %v", r, status.Nodes)
		}
	}
	return nil
}

// verify runs "trestle cluster verify", which must find every replica the same.
func (l *lab) verify() {
	l.t.Helper()
	l.await("the ranges to be whole", whole)
	if r := l.Shell().Try("cluster", "verify", "--join", l.Nodes[0].Address(0)); r.Code != 0 {
		l.t.Errorf("trestle cluster verify ended with %v", r)
	}
}

// note adds a line to the timeline, with the time as both the nodes' logs and the histories give it.
func (l *lab) note(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timeline = append(l.timeline,
		fmt.Sprintf("%s %7.3f s  %s\n", time.Now().Format("15:04:05.000"), time.Since(l.began).Seconds(), fmt.Sprintf(format, args...)))
}

// evidencePath names a file that will outlast the test.
func (l *lab) evidencePath(name string) string {
	if l.evidence == "" {
		must.OK(l.t, os.MkdirAll(*keepIn, 0o755))
		dir, err := os.MkdirTemp(*keepIn, "trestle-"+filepath.Base(l.t.Name())+"-")
		must.OK(l.t, err)
		l.evidence = dir
	}
	return filepath.Join(l.evidence, name)
}

func (l *lab) keepLogs() {
	if !l.t.Failed() || l.Cluster == nil {
		return
	}
	must.OK(l.t, os.WriteFile(l.evidencePath("timeline.txt"), []byte(strings.Join(l.timeline, "")), 0o644))
	for _, n := range l.Nodes {
		must.OK(l.t, os.WriteFile(l.evidencePath(fmt.Sprintf("node-%d.log", n.Index)), []byte(logOf(n)), 0o644))
	}
	l.t.Logf("the timeline, the nodes' logs and any history are in %s", l.evidence)
}

func logOf(n *harness.Node) string {
	var log strings.Builder
	for i, run := range n.Runs {
		fmt.Fprintf(&log, "==== run %d at %s\n%s", i+1, n.Host, run.Log())
	}
	return log.String()
}

// logged counts a text in the logs of all the nodes.
func (l *lab) logged(text string) (count int) {
	for _, n := range l.Nodes {
		count += strings.Count(logOf(n), text)
	}
	return count
}
