package gossip

import (
	"bytes"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"

	"trestle/test/must"
)

var oldKey, newKey = bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 32)

type testNode struct {
	*Gossip
	port int

	mu       sync.Mutex
	warnings strings.Builder
}

func (n *testNode) Write(p []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.warnings.Write(p)
}

func (n *testNode) warned() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.warnings.String()
}

func (n *testNode) seed() []string { return []string{fmt.Sprint("127.0.0.1:", n.port)} }

// crash stops the node without a word to the others.
func (n *testNode) crash() {
	n.cancel()
	_ = n.list.Shutdown()
}

func start(t *testing.T, cfg Config) *testNode {
	t.Helper()
	n := &testNode{}
	cfg.BindHost, cfg.Logger = "127.0.0.1", slog.New(slog.NewTextHandler(n, &slog.HandlerOptions{Level: slog.LevelWarn}))
	if cfg.Keys == nil {
		cfg.Keys = [][]byte{oldKey}
	}
	var err error
	if n.Gossip, err = Start(cfg); err != nil {
		t.Fatal(err)
	}
	n.port = int(n.list.LocalNode().Port)
	t.Cleanup(n.crash)
	return n
}

func member(node, cluster string, port int) Member {
	return Member{node, cluster, fmt.Sprint("127.0.0.1:", port)}
}

// await relies on Changed, and so tests it too.
func await(t *testing.T, n *testNode, want ...Member) {
	t.Helper()
	timeout := time.After(time.Minute)
	for changed := n.Changed(); !slices.Equal(n.Members(), want); changed = n.Changed() {
		select {
		case <-changed:
		case <-timeout:
			t.Fatalf("the members are %v, want %v", n.Members(), want)
		}
	}
}

func awaitWarning(t *testing.T, n *testNode, want string) {
	t.Helper()
	must.Eventually(t, "the warning "+want, func() error {
		if !strings.Contains(n.warned(), want) {
			return fmt.Errorf("the warnings are %q", n.warned())
		}
		return nil
	})
}

func TestNodesFindEachOtherThroughOneSeed(t *testing.T) {
	a := start(t, Config{Node: "a", ClusterPort: 1})
	b := start(t, Config{Node: "b", ClusterPort: 2, Join: a.seed()})
	c := start(t, Config{Node: "c", ClusterPort: 3, Cluster: "x", Join: []string{fmt.Sprint("localhost:", a.port)}})
	b.SetCluster("y")
	for _, n := range []*testNode{a, b, c} {
		await(t, n, member("a", "", 1), member("b", "y", 2), member("c", "x", 3))
	}

	must.OK(t, c.Close())
	await(t, a, member("a", "", 1), member("b", "y", 2))
	if addr, ok := a.Resolve("c"); !ok || addr != "127.0.0.1:3" {
		t.Errorf("a node that left resolves to %q, %v", addr, ok)
	}
	if addr, ok := a.Resolve("d"); ok {
		t.Errorf("an unknown node resolves to %q", addr)
	}
	if warnings := a.warned() + b.warned() + c.warned(); warnings != "" {
		t.Errorf("all was well, but the logs have:\n%s", warnings)
	}
}

func TestSeedThatStartsLate(t *testing.T) {
	a := start(t, Config{Node: "a", ClusterPort: 1})
	a.crash()
	b := start(t, Config{Node: "b", ClusterPort: 2, Join: a.seed()})
	if b.callSeed(a.seed()[0]) == nil {
		t.Fatal("a stopped seed answered")
	}
	start(t, Config{Node: "a", ClusterPort: 1, Port: a.port})
	await(t, b, member("a", "", 1), member("b", "", 2))
}

func TestRestartsWinBeforeOldBootsAreFoundDead(t *testing.T) {
	a := start(t, Config{Node: "a", ClusterPort: 1})
	b := start(t, Config{Node: "b", ClusterPort: 2, Join: a.seed()})
	port := 0
	for run := range 6 {
		c := start(t, Config{Node: "c", ClusterPort: 100 + run, Port: port, Join: a.seed()})
		for _, n := range []*testNode{a, b, c} {
			await(t, n, member("a", "", 1), member("b", "", 2), member("c", "", 100+run))
		}
		if run > 0 && b.list.NumMembers() <= 3 {
			t.Errorf("run %d was taken up only once the earlier ones were dead", run)
		}
		c.crash()
		port = c.port * (run % 2) // Every other run keeps its address.
	}
}

func TestRememberedPeerIsCalledAgain(t *testing.T) {
	for name, stop := range map[string]func(*testNode){"crash": (*testNode).crash, "leave": func(n *testNode) { _ = n.Close() }} {
		t.Run(name, func(t *testing.T) {
			a := start(t, Config{Node: "a", ClusterPort: 1})
			b := start(t, Config{Node: "b", ClusterPort: 2, Join: a.seed()})
			await(t, a, member("a", "", 1), member("b", "", 2))
			await(t, b, member("a", "", 1), member("b", "", 2))
			stop(b)
			b = start(t, Config{Node: "b", ClusterPort: 3, Port: b.port})
			await(t, a, member("a", "", 1), member("b", "", 3))
			await(t, b, member("a", "", 1), member("b", "", 3))
		})
	}
}

func TestRumourNeverOutweighsFirstHand(t *testing.T) {
	r := newRoster("a-1", metadata{Node: "a"}, &logBridge{logger: slog.New(slog.DiscardHandler)}, func(*peer) {})
	older, newer := boot{member("b", "", 1), "b-older", "old"}, boot{member("b", "", 2), "b-newer", "new"}
	r.observe(newer, true)
	r.hear("b", newer.name)
	r.observe(older, true)
	r.observe(newer, false)
	if addr, _ := r.resolve("b"); addr != newer.Addr || len(r.members()) != 0 {
		t.Errorf("b resolves to %s among %v, want %s and dead", addr, r.members(), newer.Addr)
	}
}

func TestKeys(t *testing.T) {
	a := start(t, Config{Node: "a", ClusterPort: 1, Keys: [][]byte{oldKey, newKey}})
	start(t, Config{Node: "b", ClusterPort: 2, Keys: [][]byte{newKey, oldKey}, Join: a.seed()})
	stranger := start(t, Config{Node: "c", ClusterPort: 3, Keys: [][]byte{make([]byte, 32)}, Join: a.seed()})
	awaitWarning(t, a, "different cluster secret")
	await(t, a, member("a", "", 1), member("b", "", 2))
	await(t, stranger, member("c", "", 3))
	if _, err := Start(Config{Node: "d", BindHost: "127.0.0.1"}); err == nil {
		t.Error("gossip started with no key")
	}
}

func TestCopiedNodeIsReported(t *testing.T) {
	a := start(t, Config{Node: "a", ClusterPort: 1})
	start(t, Config{Node: "a", ClusterPort: 2, Join: a.seed()})
	awaitWarning(t, a, "has this node's id")
	await(t, a, member("a", "", 1))
}

func TestBusyPort(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.OK(t, err)
	defer listener.Close()
	_, err = Start(Config{Node: "a", BindHost: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port, Keys: [][]byte{oldKey}})
	if want := "the gossip port cannot be used: listen tcp " + listener.Addr().String(); !strings.HasPrefix(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestChooseAddresses(t *testing.T) {
	for _, c := range [][4]string{
		{"localhost", "", "127.0.0.1", "127.0.0.1"},
		{"", "localhost", "0.0.0.0", "127.0.0.1"},
		{"::", "::1", "::", "::1"},
	} {
		if bind, advertise, err := chooseAddresses(c[0], c[1]); err != nil || bind != c[2] || advertise != c[3] {
			t.Errorf("%q: got %q, %q, %v", c, bind, advertise, err)
		}
	}
}

func TestLargestMetadataFits(t *testing.T) {
	id := strings.Repeat("f", maxIDBytes)
	d := delegate{&roster{local: metadata{Node: id, Cluster: id, ClusterPort: 65535}}}
	if size := len(d.NodeMeta(0)); size > memberlist.MetaMaxSize {
		t.Errorf("the metadata has %d bytes", size)
	}
}

func TestOnlyDoubtfulPeersAreCalled(t *testing.T) {
	r := newRoster("a-1", metadata{Node: "a"}, &logBridge{logger: slog.New(slog.DiscardHandler)}, func(*peer) {})
	b := boot{member("b", "", 2), "b-1", "address"}
	wantCalled := func(state string, want bool) {
		t.Helper()
		if got := r.addressesToCall(r.peers["b"]); slices.Contains(got, b.gossipAddr) != want {
			t.Errorf("%s: the calls are %q", state, got)
		}
	}
	r.observe(b, true)
	wantCalled("rumoured", true)
	r.hear("b", b.name)
	wantCalled("heard", false)
	r.peers["b"].heardAt = time.Now().Add(-time.Minute)
	wantCalled("silent", true)
	r.observe(b, false)
	wantCalled("dead", true)
	r.observe(boot{member("c", "", 2), "c-1", b.gossipAddr}, true)
	wantCalled("replaced by another node", false)
}
