package gossip

import (
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/memberlist"
)

// metadata travels with each member, and must stay within memberlist.MetaMaxSize. Unknown fields are ignored.
type metadata struct {
	Node        string `json:"node"`
	Cluster     string `json:"cluster,omitempty"`
	ClusterPort int    `json:"port"`
}

// delegate passes memberlist's callbacks to the roster.
type delegate struct{ roster *roster }

func (d delegate) NodeMeta(int) []byte {
	encoded, err := json.Marshal(d.roster.localMetadata())
	if err != nil {
		panic(fmt.Sprintf("encode gossip metadata: %v", err))
	}
	return encoded
}

func (d delegate) NotifyJoin(n *memberlist.Node)   { d.observe(n, true) }
func (d delegate) NotifyUpdate(n *memberlist.Node) { d.observe(n, true) }
func (d delegate) NotifyLeave(n *memberlist.Node)  { d.observe(n, false) }

func (d delegate) observe(n *memberlist.Node, alive bool) {
	var meta metadata
	if err := json.Unmarshal(n.Meta, &meta); err != nil {
		d.roster.logs.warn("ignoring a gossip member whose metadata is unreadable", "address", n.Address(), "error", err)
		return
	}
	addr := net.JoinHostPort(n.Addr.String(), strconv.Itoa(meta.ClusterPort))
	d.roster.observe(boot{Member{meta.Node, meta.Cluster, addr}, n.Name, n.Address()}, alive)
}

// A boot shows that it is running by giving its name, both in an exchange of state and in its answer to a probe.

func (d delegate) LocalState(bool) []byte { return []byte(d.roster.name) }
func (d delegate) AckPayload() []byte     { return []byte(d.roster.name) }

func (d delegate) MergeRemoteState(name []byte, _ bool) { d.hear(string(name)) }

func (d delegate) NotifyPingComplete(_ *memberlist.Node, _ time.Duration, name []byte) {
	d.hear(string(name))
}

func (d delegate) hear(name string) {
	if end := strings.LastIndexByte(name, '-'); end >= 0 {
		d.roster.hear(name[:end], name)
	}
}

// Trestle sends no messages of its own through gossip.

func (delegate) NotifyMsg([]byte)                {}
func (delegate) GetBroadcasts(_, _ int) [][]byte { return nil }
