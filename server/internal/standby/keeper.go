// Package standby has one cluster follow another, and has the two change places.
//
// An operator only changes the mode in the catalog's Site. The Keeper on the catalog's leader does the rest, and records each
// step there, so that the next leader carries on. A standby's tables have ids of its own, and name those of the primary's.
//
// A standby takes the primary's journal in runs, each of which ends at a moment whose schema is known:
//
//  1. It writes the run's pages to the spool, a table without a name.
//  2. One command has the catalog record the run, and take the schema. That is the commit.
//  3. It applies the run to the tables.
//
// A promotion finishes a run that has committed, and ignores one that has not. So it gives one moment, and needs no primary.
package standby

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/proto/wait"
	"trestle/router"
)

const (
	// The Keeper looks this often for a change of mode or of leader.
	watchInterval = 200 * time.Millisecond
	// A primary checks this often that its journal still has what each standby needs.
	checkInterval = 3 * time.Second
)

// Keeper runs on every node, and acts on the one that leads the catalog.
type Keeper struct {
	Router *router.Router
	Leads  func() bool
	// ClusterID returns the id of this node's cluster.
	ClusterID func() string
	Metrics   prometheus.Registerer
	Logger    *slog.Logger
}

// Run works until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	registerMetrics(k.Metrics, k.Router.Catalog())
	var announcing sync.WaitGroup
	defer announcing.Wait()
	announcing.Go(func() { k.announceDepartures(ctx) })
	for checked := time.Now(); wait.Pause(ctx, watchInterval); {
		switch {
		case hasWork(k.Router.Catalog().Site()) && k.Leads():
			k.work(ctx)
		case time.Since(checked) > checkInterval && k.Leads():
			k.checkLinks(ctx)
			checked = time.Now()
		}
	}
}

func hasWork(site *clusterpb.Site) bool {
	return site.ReadOnly() && site.Mode != clusterpb.Site_MODE_DEMOTED
}

// work is one session. Any failure of the standby's own ends it, since only a new term fences a write that is in doubt.
func (k *Keeper) work(ctx context.Context) {
	s := &session{Keeper: k, site: k.Router.Catalog().Site()}
	if !hasWork(s.site) || s.update(ctx, func(site *clusterpb.Site) { site.Term++ }) != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func(term uint64) {
		defer cancel()
		for ctx.Err() == nil && k.Leads() && k.Router.Catalog().Site().Term == term {
			wait.Pause(ctx, watchInterval)
		}
	}(s.site.Term)
	if err := s.run(ctx); err != nil && ctx.Err() == nil && !errcode.Is(err, errcode.RecordChanged) {
		_ = s.report(ctx, errcode.From(err).Message) // It is logged in any case.
		wait.Pause(ctx, time.Second)
	}
}

// checkLinks notices a lost pin while its standby is away.
func (k *Keeper) checkLinks(ctx context.Context) {
	for _, link := range k.Router.Catalog().Links() {
		if link.Renewed == 0 || link.Lost {
			continue
		}
		if !errcode.Is(k.Router.CheckPin(ctx, link.Pin), errcode.MomentNotKept) {
			continue
		}
		lost := proto.CloneOf(link)
		// The other ranges have no more use for the pin.
		if lost.Lost = true; releasePin(ctx, k.Router, link.Pin) == nil && swap(ctx, k.Router, link.Record(), put(lost.Record())) == nil {
			k.Logger.Warn("a standby has to copy again, because the journal no longer has what it lacks", "link", link.Id, "standby", link.Standby)
		}
	}
}
