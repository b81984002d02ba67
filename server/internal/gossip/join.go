package gossip

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"
)

// memberlist joins once, and forgets the dead, so by itself it would never heal a long split.
// These loops call the named seeds, and every node ever seen, for as long as they are missing.
const (
	firstRetry = 25 * time.Millisecond
	lastRetry  = time.Second
	// seedRefresh is how often a seed that answers is looked up again, in case its name has gained a node.
	seedRefresh = 5 * time.Second
	// seedPatience is how long a seed may be missing before that is worth a warning.
	seedPatience = 10 * time.Second
	// giveUpAfter is how long a dead node's last address is called, unless it is a seed's.
	giveUpAfter = 24 * time.Hour
	// forgetAfter is the least time for which a dead node is remembered.
	forgetAfter = 10 * time.Minute
)

func (g *Gossip) followSeed(seed string) {
	retry, reachedAt, warned := firstRetry, time.Now(), false
	for {
		wait := seedRefresh
		if err := g.callSeed(seed); err == nil {
			retry, reachedAt, warned = firstRetry, time.Now(), false
		} else {
			wait, retry = retry, min(2*retry, lastRetry)
			if !warned && time.Since(reachedAt) > seedPatience && g.ctx.Err() == nil {
				g.logger.Warn("cannot reach a node to join; still trying", "gossip", seed, "error", err)
				warned = true
			}
		}
		select {
		case <-time.After(wait):
		case <-g.ctx.Done():
			return
		}
	}
}

// tryRemembered ends once some node is at the address. It never warns, and calls ever less often:
// a node that starts there later has addresses of its own to call.
func (g *Gossip) tryRemembered(addr string) {
	for retry := firstRetry; retry < giveUpAfter && g.callSeed(addr) != nil; retry += retry / 2 {
		select {
		case <-time.After(retry):
		case <-g.ctx.Done():
			return
		}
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
	var strangers []string
	for _, ip := range ips {
		if addr := net.JoinHostPort(ip.String(), port); !g.roster.isTaken(addr) {
			strangers = append(strangers, addr)
		}
	}
	if errs := g.call(strangers); len(errs) == len(ips) {
		return errors.Join(errs...)
	}
	return nil
}

func (g *Gossip) keepInTouch(p *peer) {
	for retry := firstRetry; g.ctx.Err() == nil && !g.roster.forget(p); {
		// What a call finds reaches the roster through the delegate, and a failure leaves the doubt standing.
		g.call(g.roster.doubts(p))
		select {
		case <-p.news:
			retry = firstRetry
		case <-time.After(retry):
			retry = min(2*retry, lastRetry)
		case <-g.ctx.Done():
		}
	}
}

// call exchanges state with all the addresses at once, so that a silent one delays no other. It returns the failures.
func (g *Gossip) call(addrs []string) []error {
	errs := make([]error, len(addrs))
	var calls sync.WaitGroup
	for i, addr := range addrs {
		calls.Go(func() {
			_, err := g.list.Join([]string{addr})
			// The cause comes wrapped in a list that prints on several lines.
			errs[i] = cmp.Or(errors.Unwrap(err), err)
		})
	}
	calls.Wait()
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}
