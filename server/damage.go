package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"trestle/partition/integrity"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/proto/wait"
	"trestle/server/internal/balance"
	"trestle/server/internal/datadir"
)

const (
	// spareTimeout is how long a damaged node waits for the others to show that they can do without it.
	spareTimeout  = 15 * time.Second
	sparePoll     = 200 * time.Millisecond
	statusTimeout = 3 * time.Second

	setAsideInterval = 5 * time.Second
	greetingInterval = time.Second
)

// replaceDamaged replaces a damaged node with a new one in the same directory, which the cluster then rebuilds as after a lost disk.
// It never runs on under its old id, since it may have forgotten votes and entries that it acknowledged.
//
// That is safe at any time. But unless the others can do without the node, the cluster would be no better off, and the
// operator needs the files where they are. So it then changes nothing, and fails.
func replaceDamaged(cfg Config, damage *integrity.DamageError) (*Node, error) {
	dir, err := datadir.Open(cfg.DataDir)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	old, cluster := dir.Node(), dir.Cluster()
	if cluster != "" {
		if err := awaitRedundancy(cfg, dir); err != nil {
			return nil, fmt.Errorf("data directory %s is damaged (%w), and %w: %s", cfg.DataDir, damage, err, adviceOnDamage(cfg))
		}
	}
	path, err := dir.SetAside(time.Now())
	if err := errors.Join(err, dir.Close()); err != nil {
		return nil, fmt.Errorf("set damaged files aside (%w): %w", damage, err)
	}
	cfg.Logger.Warn("the data directory was damaged; starting as a new node, which the others rebuild", "error", damage, "old_node", old, "set_aside", path)
	n, err := start(cfg)
	if err != nil || cluster == "" {
		return n, err
	}
	n.activity.Note("node", n.dir.Node(), fmt.Sprintf("Took the place of node %s, whose files were damaged: %v", old, damage))
	n.joining.Lock()
	err = n.join(cluster)
	n.joining.Unlock()
	if err != nil {
		return nil, errors.Join(err, n.Shutdown(context.Background()))
	}
	return n, nil
}

func adviceOnDamage(cfg Config) string {
	if cfg.Development {
		return "delete the development data to start afresh"
	}
	return `start any other nodes and then this one, or save what is left with "trestle recover"`
}

// awaitRedundancy waits until some other node reports that every range of this one has a majority without it.
func awaitRedundancy(cfg Config, dir *datadir.Dir) error {
	// A node that has never had peers has none to wait for. One address in --join may be its own.
	alone := len(dir.Peers()) == 0 && len(cfg.Join) <= 1
	ctx, cancel := context.WithTimeout(context.Background(), spareTimeout)
	defer cancel()
	addresses := slices.Compact(slices.Sorted(slices.Values(slices.Concat(cfg.Join, dir.Peers()))))
	why := errors.New("no other node of its cluster answers")
	for {
		for _, address := range addresses {
			status, err := askStatus(ctx, cfg, address)
			if err != nil || status.Cluster != dir.Cluster() {
				continue
			}
			alone, why = false, status.CanSpare(dir.Node())
			if why == nil && !balance.KnowsEveryRange(status) {
				why = errors.New("the other nodes do not know of every range")
			}
			if why == nil {
				return nil
			}
		}
		if alone || !wait.Pause(ctx, sparePoll) {
			return why
		}
	}
}

func askStatus(ctx context.Context, cfg Config, address string) (*clusterpb.StatusResponse, error) {
	conn, err := Dial(cfg.Secrets, address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	return clusterpb.NewAdminServiceClient(conn).Status(ctx, &clusterpb.StatusRequest{})
}

func (n *Node) setAsideReplica(rangeID uint64, fill func(storePath string) error) (string, error) {
	defer n.measureSetAside()
	return n.dir.SetAsideCopy(time.Now(), rangeID, func(storePath string) error {
		// From its first file on, the copy needs keys that a rotation may otherwise be done with.
		n.measureSetAside()
		return fill(storePath)
	})
}

func (n *Node) measureSetAside() {
	n.setAsideKeys.Store(new(n.dir.SetAsideKeys()))
	n.setAside.Store(n.dir.SetAsideBytes())
}

// watchSetAside keeps the size of the files that were set aside, which an operator may delete.
func (n *Node) watchSetAside() error {
	promauto.With(n.metrics).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "trestle_set_aside_bytes", Help: "Size of the damaged files that the node has set aside in its data directory.",
	}, func() float64 { return float64(n.setAside.Load()) })
	n.measureSetAside()
	n.background.Go(func() {
		for wait.Pause(n.ctx, setAsideInterval) {
			if n.setAside.Load() > 0 || len(*n.setAsideKeys.Load()) > 0 {
				n.measureSetAside()
			}
		}
	})
	return nil
}

// greetPeers lets nodes that share no range, as with one replica of each, find out that one of them was rolled back to an older copy of its disk.
// A starting node greets every other, and the catalog's leader then keeps up with them all.
func (n *Node) greetPeers() {
	if n.cfg.RouterOnly || n.WaitReady(n.ctx) != nil {
		return
	}
	for starting := true; starting || wait.Pause(n.ctx, greetingInterval); starting = false {
		if !starting && !n.replicas.Leads(keys.CatalogID) {
			continue
		}
		var greeting sync.WaitGroup
		for _, peer := range n.router.Catalog().Nodes() {
			if peer.Id != n.dir.Node() && !peer.Dead {
				greeting.Go(func() { n.replicas.Greet(n.ctx, peer.Id) })
			}
		}
		greeting.Wait()
	}
}
