package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"trestle/server/bench"
)

// leastRounds is the fewest from which results are written to a file.
const leastRounds = 5

var (
	onePartition   = bench.Dataset{EntitySize: bench.DefaultEntitySize, Partitions: 1}
	manyPartitions = bench.Dataset{EntitySize: bench.DefaultEntitySize, Partitions: 100}
)

// work is a row of the comparison.
type work struct {
	workload, title string
	clients         int
	data            bench.Dataset
	// targets holds the least ratio to each peer that does this work.
	targets map[string]float64
}

const azurite, etcd, postgres, ceiling = "Azurite", "etcd", "PostgreSQL", "ceiling"

var works = []work{
	{"insert", "Inserts", bench.DefaultClients, manyPartitions, map[string]float64{azurite: 6, etcd: 2, postgres: 1}},
	{"read", "Point reads", bench.DefaultClients, manyPartitions, map[string]float64{azurite: 10, etcd: 2, postgres: 0.7}},
	{"batch", "Entities in batches of 100", bench.DefaultClients, manyPartitions, map[string]float64{azurite: 8, etcd: 2, postgres: 1}},
	{"page", "A page of 1,000, one client", 1, onePartition, map[string]float64{azurite: 5, etcd: 1.25}},
}

// setup is how Trestle is run and reached.
type setup struct {
	protocol string
	nodes    int
}

var oneNode, threeNodes = setup{"rest", 1}, setup{"grpc", 3}

// peer is a system that Trestle is set against.
type peer struct {
	name, title string
	setup
	start system
}

type comparer struct {
	lab
	rounds           int
	warmUp, duration time.Duration
}

func runCompare(ctx context.Context, args []string) error {
	var c comparer
	flags := flag.NewFlagSet("compare", flag.ExitOnError)
	c.register(flags)
	flags.IntVar(&c.rounds, "rounds", leastRounds, "measure everything `N` times")
	flags.DurationVar(&c.duration, "duration", 3*time.Second, "the length of each measurement")
	flags.DurationVar(&c.warmUp, "warm-up", time.Second, "the load before each measurement")
	rowList := flags.String("rows", "", "only these `ROWS`: insert,read,batch,page")
	peerList := flags.String("peers", "", "only these `PEERS`: azurite,etcd,postgresql")
	jsonPath := flags.String("json", "", "write the results to `FILE`.json, and their chart to FILE.svg")
	if err := parseFlags(flags, args); err != nil {
		return err
	}
	rows, rowErr := choose(*rowList, works, func(w work) string { return w.workload })
	peers, peerErr := choose(strings.ToLower(*peerList), []peer{
		{azurite, "One durable node over REST, against Azurite in memory", oneNode, c.startAzurite},
		{etcd, "Three nodes over gRPC, against three of etcd", threeNodes, startEtcd},
		{postgres, "Three nodes over gRPC, against a PostgreSQL primary with two standbys", threeNodes, c.startPostgres},
	}, func(p peer) string { return strings.ToLower(p.name) })
	if err := errors.Join(rowErr, peerErr); err != nil {
		return err
	}
	tables, comparisons := c.arrange(peers, rows)
	if len(tables) == 0 {
		return errors.New("none of those peers does any of those rows")
	}
	if slices.ContainsFunc(tables, func(t table) bool { return t.Peer == postgres }) {
		if _, err := c.findPostgres(); err != nil {
			return fmt.Errorf("%w, or leave PostgreSQL out with -peers", err)
		}
	}
	if c.rounds < 1 || *jsonPath != "" && c.rounds < leastRounds {
		return fmt.Errorf("-rounds must be at least 1, and with -json at least %d", leastRounds)
	}

	r := report{
		Setting: c.describe(), Rounds: c.rounds, Seconds: c.duration.Seconds(), WarmUpSeconds: c.warmUp.Seconds(),
		EntitySize: bench.DefaultEntitySize, Preloaded: bench.DefaultEntities, Tables: tables,
	}
	for round := range c.rounds {
		for _, one := range comparisons {
			if err := c.compare(ctx, round, one); err != nil {
				return err
			}
		}
	}
	if err := r.print(os.Stdout); err != nil || *jsonPath == "" {
		return err
	}
	if err := writeJSON(*jsonPath, r); err != nil {
		return err
	}
	return drawChartOf(*jsonPath)
}

// comparison is one row's work on one setup of Trestle, and on each peer of that setup.
type comparison struct {
	work
	setup
	// sides has Trestle in the middle, so that it runs next to each peer.
	sides []side
	rows  []*row
}

// side is one measurement in each round, and the series that it is added to.
type side struct {
	name  string
	start system
	into  []*series
}

// arrange returns a table for each peer that has any of the rows, and the comparisons that fill the tables in.
func (c *comparer) arrange(peers []peer, rows []work) (tables []table, comparisons []comparison) {
	for _, p := range peers {
		t := table{Protocol: p.protocol, Title: p.title, Peer: p.name}
		for _, w := range rows {
			target, does := w.targets[p.name]
			if !does {
				continue
			}
			r := &row{Workload: w.workload, Title: w.title, Clients: w.clients, Target: target}
			i := slices.IndexFunc(comparisons, func(one comparison) bool { return one.setup == p.setup && one.workload == w.workload })
			if i < 0 {
				i, comparisons = len(comparisons), append(comparisons, comparison{work: w, setup: p.setup})
			}
			comparisons[i].sides = append(comparisons[i].sides, side{p.name, p.start, []*series{&r.Peer}})
			comparisons[i].rows, t.Rows = append(comparisons[i].rows, r), append(t.Rows, r)
		}
		if len(t.Rows) > 0 {
			tables = append(tables, t)
		}
	}
	for i, one := range comparisons {
		trestle := side{name: "Trestle", start: c.dev(one.nodes)}
		for _, r := range one.rows {
			trestle.into = append(trestle.into, &r.Trestle)
		}
		comparisons[i].sides = slices.Insert(one.sides, len(one.sides)/2, trestle)
	}
	return tables, comparisons
}

// compare measures Trestle and its peers one straight after the other, and in the opposite order in the next round.
// The machine's speed drifts, but it is then much the same on both sides of each ratio.
func (c *comparer) compare(ctx context.Context, round int, one comparison) error {
	sides := slices.Clone(one.sides)
	if round%2 == 1 {
		slices.Reverse(sides)
	}
	if r := one.rows[0]; one.protocol == "rest" {
		r.Ceiling = cmp.Or(r.Ceiling, new(series))
		sides = append(sides, side{ceiling, startCeiling, []*series{r.Ceiling}})
	}
	for _, side := range sides {
		plan, data := bench.Plan{Workload: one.workload, Clients: one.clients, WarmUp: c.warmUp, Duration: c.duration}, one.data
		if side.name == ceiling {
			// It is only for scale, and has no background work to finish.
			plan.WarmUp, plan.Duration, plan.SkipAudit, data = c.warmUp/10, c.duration/3, true, onePartition
		}
		err := c.with(ctx, side.start, func(s *server) error {
			if one.clients < one.nodes {
				s.scanInTurn(one.nodes)
			}
			result, err := s.measure(ctx, one.protocol, data, plan)
			if err != nil {
				return err
			}
			for _, into := range side.into {
				into.add(result.Stats)
			}
			fmt.Fprintf(os.Stderr, "round %d/%d  %s %-6s  %-10s %8.0f entities/s  p99 %7.1f ms  %d errors %s\n", round+1, c.rounds,
				one.protocol, one.workload, side.name, result.EntitiesPerSecond, result.Latency.P99, result.Errors, result.FirstError)
			return nil
		})
		if err != nil {
			return fmt.Errorf("%s, %s over %s: %w", side.name, one.workload, one.protocol, err)
		}
	}
	for _, r := range one.rows {
		r.summarize()
	}
	return nil
}

// measure runs a plan on a new table of the default size. A wrong answer is an error.
func (s *server) measure(ctx context.Context, protocol string, data bench.Dataset, plan bench.Plan) (result bench.Result, err error) {
	err = s.withTable(ctx, protocol, data, func(t *bench.Table) error {
		if _, err := t.Preload(ctx, bench.DefaultEntities, bench.DefaultClients); err != nil {
			return err
		}
		result, err = measure(ctx, t, plan)
		return err
	})
	return result, err
}

func measure(ctx context.Context, t *bench.Table, plan bench.Plan) (bench.Result, error) {
	result, err := t.Measure(ctx, plan)
	return result, cmp.Or(err, result.Err())
}

// scanInTurn has each client ask every node in turn. Otherwise a lone client's speed would hang on whether its
// one node happened to be the leader.
func (s *server) scanInTurn(nodes int) {
	open := s.open
	s.open = func(protocol string) (bench.Store, error) {
		store, err := open(protocol)
		return turningStore{store, nodes}, err
	}
}

type turningStore struct {
	bench.Store
	nodes int
}

func (s turningStore) Session(client int) bench.Session {
	turning := new(turningSession)
	for node := range s.nodes {
		turning.all = append(turning.all, s.Store.Session(client+node))
	}
	turning.Session = turning.all[0]
	return turning
}

type turningSession struct {
	bench.Session
	all   []bench.Session
	turns int
}

func (s *turningSession) Scan(ctx context.Context, query bench.Query, visit func(*bench.Row) error) error {
	s.turns++
	return s.all[s.turns%len(s.all)].Scan(ctx, query, visit)
}

func (s *turningSession) Close() {
	for _, session := range s.all {
		session.Close()
	}
}
