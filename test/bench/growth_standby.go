package main

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"trestle/proto/tablepb"
	"trestle/server/bench"
)

const (
	betweenSites = 50 * time.Millisecond
	// A standby should be less than so many milliseconds behind, and its primary keep this part of its rate.
	lagLimit, keptWithStandby = 1000, 0.75
	// The way between the sites listens among the standby's ports, above those of its nodes.
	linkPortOffset    = 90
	clusterPortOffset = 2
)

// standby gives each round two new clusters of three nodes. The standby shares the primary's cores, which understates the
// rate that is kept. So the primary's CPU for each write is reported too.
func (g *growth) standby(ctx context.Context) error {
	found := make(map[string][]float64)
	for range g.rounds {
		err := g.with(ctx, g.dev(3), func(primary *server) error {
			return g.with(ctx, g.dev(3), func(standby *server) error {
				return primary.withTable(ctx, "grpc", manyPartitions, func(t *bench.Table) error { return g.followRound(ctx, primary, standby, t, found) })
			})
		})
		if err != nil {
			return err
		}
	}
	g.note("inserts without a standby", median(found["alone"]), "/s")
	g.atLeast("inserts with a standby on the same cores, against without", median(found["kept"]), "times", keptWithStandby)
	g.note("the primary's CPU for an insert, without a standby", median(found["cpu alone"]), "us")
	g.note("the primary's CPU for an insert, with one", median(found["cpu followed"]), "us")
	g.note("the same at half the top rate, without", median(found["cpu alone at half"]), "us")
	g.note("the same at half the top rate, with one", median(found["cpu followed at half"]), "us")
	g.note("the standby's CPU for an insert", median(found["cpu standby"]), "us")
	g.note("entities copied, from follow to the first whole copy", median(found["copied"]), "/s")
	lags := slices.Sorted(slices.Values(found["lag"]))
	g.note("lag at half the top rate, median", median(lags), "ms")
	g.atMost("lag at half the top rate, longest", lags[len(lags)-1], "ms", lagLimit)
	return nil
}

func (g *growth) followRound(ctx context.Context, primary, standby *server, t *bench.Table, found map[string][]float64) error {
	note := func(name string, value float64) { found[name] = append(found[name], value) }
	// insert returns the rate, and the microseconds of CPU that the primary and the standby spent on each.
	insert := func(rate float64) (achieved, primaryCPU, standbyCPU float64, err error) {
		plan := g.plan("insert", bench.DefaultClients)
		plan.Rate, plan.WarmUp, plan.SkipAudit = rate, 0, true
		var result bench.Result
		var inner cost
		outer, err := standby.costOf(ctx, func() (err error) {
			inner, err = primary.costOf(ctx, func() (err error) {
				result, err = measure(ctx, t, plan)
				return err
			})
			return err
		})
		g.noteErrors("insert", result)
		each := 1e6 / (result.OperationsPerSecond * g.duration.Seconds())
		return result.OperationsPerSecond, inner.cpu * each, outer.cpu * each, err
	}
	_, err := t.Preload(ctx, 10*smallSize, bench.DefaultClients)
	top, cpu, _, failure := insert(0)
	if err = errors.Join(err, failure); err != nil {
		return err
	}
	note("alone", top)
	note("cpu alone", cpu)
	if _, cpu, _, err = insert(top / 2); err != nil {
		return err
	}
	note("cpu alone at half", cpu)

	link, err := net.Listen("tcp", standby.address(linkPortOffset+clusterPortOffset))
	if err != nil {
		return err
	}
	defer link.Close()
	go relay(link, primary.address(clusterPortOffset), betweenSites/2)
	began := time.Now()
	if err := g.follow(ctx, primary, standby); err != nil {
		return err
	}
	note("copied", (10*smallSize+1.5*top*g.duration.Seconds())/time.Since(began).Seconds())

	followed, cpu, standbyCPU, err := insert(0)
	if err != nil {
		return err
	}
	note("kept", followed/top)
	note("cpu followed", cpu)
	note("cpu standby", standbyCPU)
	if err := rest(ctx, g.rest); err != nil {
		return err
	}
	var writing errgroup.Group
	writing.Go(func() (err error) {
		_, cpu, _, err = insert(top / 2)
		return err
	})
	for end := time.Now().Add(g.duration); time.Now().Before(end) && err == nil; err = errors.Join(err, rest(ctx, 170*time.Millisecond)) {
		var lag float64
		lag, err = standby.metric(ctx, "trestle_standby_lag_seconds")
		note("lag", 1000*lag)
	}
	err = errors.Join(err, writing.Wait())
	note("cpu followed at half", cpu)
	return err
}

func (s *server) metric(ctx context.Context, name string) (float64, error) {
	return readCounter(ctx, "http://"+s.address(adminPortOffset)+"/metrics", name)
}

// follow returns once the first copy is whole.
func (g *growth) follow(ctx context.Context, primary, standby *server) error {
	var failure error
	run := func(on *server, args ...string) []byte {
		printed, err := g.operate(ctx, on, args...)
		failure = errors.Join(failure, err)
		return printed
	}
	file := filepath.Join(standby.dir, "link.json")
	err := os.WriteFile(file, run(primary, "standby", "link", "--via", standby.address(linkPortOffset)), 0o600)
	run(standby, "account", "delete", tablepb.DevAccount, "--yes")
	run(standby, "standby", "follow", "--link-file", file)
	for copies := 1.0; copies > 0 && err == nil && failure == nil; err = errors.Join(err, rest(ctx, 100*time.Millisecond)) {
		copies, err = standby.metric(ctx, "trestle_standby_copies")
	}
	return errors.Join(failure, err)
}

// relay passes connections on to an address, with a delay each way, until the listener is closed.
func relay(listener net.Listener, address string, delay time.Duration) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		far, err := net.Dial("tcp", address)
		if err != nil {
			_ = near.Close()
			continue
		}
		go copyLate(near, far, delay)
		go copyLate(far, near, delay)
	}
}

func copyLate(to io.WriteCloser, from io.Reader, delay time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 1024)
	go func() {
		defer close(packets)
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if packets <- (packet{slices.Clone(buffer[:n]), time.Now().Add(delay)}); err != nil {
				return
			}
		}
	}()
	for p := range packets {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data) // The other direction notices a failure.
	}
	_ = to.Close()
}
