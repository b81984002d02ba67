package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"trestle/server/bench"
)

// growth runs the experiments that show how Trestle scales.
type growth struct {
	lab
	rounds                       int
	warmUp, duration, rest, long time.Duration
	sizes, clusters              numbers
	scaleNodes, entities, fill   int
	rate, steadyRate             float64

	experiment string
	findings   []finding
}

// finding is one figure. Those that have a limit say whether it holds.
type finding struct {
	Experiment string  `json:"experiment"`
	Name       string  `json:"name"`
	Value      float64 `json:"value"`
	Unit       string  `json:"unit"`
	Limit      string  `json:"limit,omitempty"`
	Holds      *bool   `json:"holds,omitempty"`
}

type experiment struct {
	name string
	run  func(*growth, context.Context) error
}

var experiments = []experiment{
	{"targets", (*growth).targets},
	{"scale", (*growth).scale},
	{"filled", (*growth).filled},
	{"steady", (*growth).steady},
	{"idle", (*growth).idle},
	{"ranges", (*growth).ranges},
	{"spread", (*growth).spread},
	{"nodes", (*growth).scaleOut},
	{"indexes", (*growth).indexes},
	{"history", (*growth).history},
	{"updates", (*growth).updates},
	{"transactions", (*growth).transactions},
	{"standby", (*growth).standby},
	{"encryption", (*growth).encryption},
	{"patterns", (*growth).patterns},
}

func runGrowth(ctx context.Context, args []string) error {
	g := &growth{sizes: numbers{1_000_000, 10_000_000}, clusters: numbers{3, 6, 12}}
	flags := flag.NewFlagSet("growth", flag.ExitOnError)
	g.register(flags)
	only := flags.String("only", "", "only these `EXPERIMENTS`: targets,scale,filled,steady,idle,ranges,spread,nodes,indexes,history,updates,transactions,standby,encryption,patterns")
	jsonPath := flags.String("json", "", "write the findings to `FILE`")
	flags.DurationVar(&g.duration, "duration", 10*time.Second, "the length of each measurement")
	flags.DurationVar(&g.warmUp, "warm-up", time.Second, "the load before each measurement")
	flags.DurationVar(&g.rest, "rest", 10*time.Second, "scale, filled, idle, nodes, indexes, history: the rest before measuring")
	flags.Var(&g.sizes, "sizes", "scale: the `NUMBERS` of entities to grow through")
	flags.IntVar(&g.scaleNodes, "scale-nodes", 1, "scale: run `N` nodes")
	flags.IntVar(&g.fill, "fill", 5<<20, "filled: grow to `N` entities")
	flags.DurationVar(&g.long, "steady", 10*time.Minute, "steady: how long to write")
	flags.Float64Var(&g.steadyRate, "steady-rate", 0, "steady: `N` inserts a second, or with 0 as many as 64 clients can")
	flags.IntVar(&g.rounds, "rounds", leastRounds, "ranges, history, updates, transactions, standby, encryption: measure `N` times")
	flags.Var(&g.clusters, "nodes", "nodes: the `NUMBERS` of nodes")
	flags.Float64Var(&g.rate, "rate", 1000, "nodes: `N` requests a second")
	flags.IntVar(&g.entities, "entities", 1_000_000, "indexes, encryption: search among `N` entities")
	if err := parseFlags(flags, args); err != nil {
		return err
	}
	chosen, err := choose(*only, experiments, func(e experiment) string { return e.name })
	if err != nil {
		return err
	}
	if g.rounds < 1 || g.rest <= 0 || g.long <= 0 || g.rate <= 0 {
		return errors.New("-rounds, -rest, -steady and -rate must be positive")
	}
	if g.entities < 10*smallSize {
		return fmt.Errorf("-entities must be at least %d", 10*smallSize)
	}

	// A run is long, so one failure does not cost the other experiments.
	setting := g.describe()
	for _, e := range chosen {
		if g.experiment = e.name; ctx.Err() == nil {
			fmt.Printf("\n%s\n", e.name)
			if failure := e.run(g, ctx); failure != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", e.name, failure))
			}
		}
	}
	if *jsonPath != "" {
		err = errors.Join(err, writeJSON(*jsonPath, map[string]any{"setting": setting, "flags": args, "findings": g.findings}))
	}
	return err
}

func (g *growth) plan(workload string, clients int) bench.Plan {
	return bench.Plan{Workload: workload, Clients: clients, WarmUp: g.warmUp, Duration: g.duration}
}

func (g *growth) note(name string, value float64, unit string) {
	g.add(finding{Name: name, Value: value, Unit: unit})
}

func (g *growth) atMost(name string, value float64, unit string, limit float64) {
	g.add(finding{Name: name, Value: value, Unit: unit, Limit: fmt.Sprint("at most ", limit), Holds: new(value <= limit)})
}

func (g *growth) atLeast(name string, value float64, unit string, limit float64) {
	g.add(finding{Name: name, Value: value, Unit: unit, Limit: fmt.Sprint("at least ", limit), Holds: new(value >= limit)})
}

// noteErrors shows the requests that failed, if any did.
func (g *growth) noteErrors(name string, result bench.Result) {
	if result.Errors > 0 {
		g.atMost(fmt.Sprintf("%s: errors such as %q", name, result.FirstError), float64(result.Errors), "", 0)
	}
}

func (g *growth) add(f finding) {
	f.Experiment = g.experiment
	g.findings = append(g.findings, f)
	line := fmt.Sprintf("  %-68s %12.2f %-6s", f.Name, f.Value, f.Unit)
	if f.Holds != nil {
		line += fmt.Sprintf("  %s: %s", f.Limit, map[bool]string{true: "holds", false: "MISSED"}[*f.Holds])
	}
	fmt.Println(strings.TrimRight(line, " "))
}

func nodesText(nodes int) string {
	if nodes == 1 {
		return "1 node"
	}
	return fmt.Sprint(nodes, " nodes")
}

func rest(ctx context.Context, pause time.Duration) error {
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// numbers is a flag for a rising list.
type numbers []int

func (n *numbers) String() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(*n), "[]"), " ", ",")
}

func (n *numbers) Set(list string) error {
	*n = nil
	for text := range strings.SplitSeq(list, ",") {
		number, err := strconv.Atoi(text)
		if *n = append(*n, number); err != nil || number < 1 || !slices.IsSorted(*n) {
			return errors.New("want positive numbers in rising order, with commas between them")
		}
	}
	return nil
}
