package gossip

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"trestle/proto/wait"
	"trestle/server/internal/parallel"
)

// memberlist joins once, and forgets the dead, so by itself it would never heal a long split.
// These loops call the named seeds, and every node ever seen, for as long as they are missing.
const (
	firstRetry = 25 * time.Millisecond
	lastRetry  = time.Second
	// seedRefresh is how often a seed that answers is looked up again, in case its name has gained a node.
	seedRefresh = 5 * time.Second
	// warnAfter is how long a seed may be missing before that is worth a warning.
	warnAfter = 10 * time.Second
	// giveUpAfter is how long a dead node's last address is called, unless it is a seed's.
	giveUpAfter = 24 * time.Hour
	// forgetAfter is the least time for which a dead node is remembered.
	forgetAfter = 10 * time.Minute
)

func (g *Gossip) followSeed(seed string) {
	backoff := wait.Backoff{First: firstRetry, Longest: lastRetry}
	for reachedAt, warned := time.Now(), false; g.ctx.Err() == nil; {
		err := g.callSeed(seed)
		if err == nil {
			reachedAt, warned = time.Now(), false
			backoff.Reset()
			wait.Pause(g.ctx, seedRefresh)
			continue
		}
		if !warned && time.Since(reachedAt) > warnAfter && g.ctx.Err() == nil {
			g.logger.Warn("cannot reach a node to join; still trying", "gossip", seed, "error", err)
			warned = true
		}
		backoff.Pause(g.ctx)
	}
}

// tryRemembered ends once some node is at the address. It never warns, and calls ever less often:
// a node that starts there later has addresses of its own to call.
func (g *Gossip) tryRemembered(addr string) {
	for pause := firstRetry; pause < giveUpAfter && g.callSeed(addr) != nil && wait.Pause(g.ctx, pause); {
		pause += pause / 2
	}
}

// callSeed calls each of the seed's addresses that is not a member's. It fails if no node is at any of them.
func (g *Gossip) callSeed(seed string) error {
	host, port, err := net.SplitHostPort(seed)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(g.ctx, streamTimeout)
	defer cancel()
	ips, err := net.DefaultResolver.LookupIP(ctx, "ip", host)
	if err != nil {
		return err
	}
	var unknown []string
	for _, ip := range ips {
		if addr := net.JoinHostPort(ip.String(), port); !g.roster.isTaken(addr) {
			unknown = append(unknown, addr)
		}
	}
	if errs := g.call(unknown); len(errs) == len(ips) {
		return errors.Join(errs...)
	}
	return nil
}

func (g *Gossip) followPeer(p *peer) {
	backoff := wait.Backoff{First: firstRetry, Longest: lastRetry}
	for g.ctx.Err() == nil && !g.roster.forget(p) {
		// What a call finds reaches the roster through the delegate, and a call that fails is made again.
		g.call(g.roster.addressesToCall(p))
		select {
		case <-p.news:
			backoff.Reset()
		case <-time.After(backoff.Next()):
		case <-g.ctx.Done():
		}
	}
}

// call exchanges state with all the addresses at once, so that a silent one delays no other. It returns the failures.
func (g *Gossip) call(addrs []string) []error {
	errs := parallel.Map(addrs, func(addr string) error {
		_, err := g.list.Join([]string{addr})
		// The cause comes wrapped in a list that prints on several lines.
		return cmp.Or(errors.Unwrap(err), err)
	})
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}
