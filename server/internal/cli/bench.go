package cli

import (
	"errors"
	"fmt"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"trestle/server/bench"
	"trestle/server/internal/human"
)

type benchOptions struct {
	bench.Config
	clientFlags
	protocol      string
	entitySize    human.Bytes
	json, targets bool
}

func newBenchCommand() *cobra.Command {
	o := &benchOptions{entitySize: bench.DefaultEntitySize}
	var workloads strings.Builder
	for _, w := range bench.Workloads() {
		fmt.Fprintf(&workloads, "\n  %-8s %s", w.Name, w.Summary)
	}
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure a table service under load",
		Long: `Measure any Azure Table endpoint over REST, or Trestle over gRPC, in a table that is removed afterwards.
Every answer is checked, which catches a broken server or proxy but is no check of linearizability. The command fails if one is wrong,
or if a target is missed. Other errors are counted. Azure bills for the transactions, and Trestle keeps the table as a deleted one.

Use a number of --clients for throughput, and a --rate for latency: with clients alone, a slow server slows the load and hides its pauses.
Over REST, proxy variables are not read. Over gRPC, a connection string from --grpc-endpoints sends each request to its leader.
Azure's targets are 2,000 inserts a second into one partition, and 20,000 reads or inserts over 100. A distant endpoint needs
at least the target times the round trip in --clients.

Workloads:` + workloads.String(),
		Example: `  trestle bench --workload read
  trestle bench --protocol grpc --workload ycsb-a --entities 100000
  trestle bench --workload insert --rate 2000 --duration 1m --json
  trestle bench --targets`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	o.connection.register(flags)
	o.authorities.register(flags)
	flags.StringVar(&o.protocol, "protocol", "rest", "`NAME` of the protocol: rest or grpc")
	flags.StringVar(&o.Workload, "workload", "insert", "`NAME` of the workload")
	flags.IntVar(&o.Clients, "clients", bench.DefaultClients, "keep `N` operations in flight, or with --rate at most so many")
	flags.Float64Var(&o.Rate, "rate", 0, "start `N` operations a second, and count latency from when each was due")
	flags.DurationVar(&o.Duration, "duration", 10*time.Second, "how long to measure")
	flags.DurationVar(&o.WarmUp, "warm-up", time.Second, "how long to run before measuring")
	flags.IntVar(&o.Preload, "entities", bench.DefaultEntities, "preload `N` entities")
	flags.Var(&o.entitySize, "entity-size", "`SIZE` of an entity, by Azure's formula")
	flags.StringVar((*string)(&o.Keys), "keys", "", "`HOW` keys are chosen: uniform or zipfian (default zipfian for ycsb-*, else uniform)")
	flags.IntVar(&o.Partitions, "partitions", 0, "spread entities over `N` partitions (default 100; for page and ycsb-e, one per 1,000 entities)")
	flags.BoolVar(&o.json, "json", false, "print the results as JSON")
	flags.BoolVar(&o.targets, "targets", false, "check Azure's published scalability targets, for --duration each")
	return cmd
}

func (o *benchOptions) run(cmd *cobra.Command) error {
	o.EntitySize = int(o.entitySize)
	for _, name := range []string{"workload", "rate", "entities", "entity-size", "keys", "partitions"} {
		if o.targets && cmd.Flags().Changed(name) {
			return fmt.Errorf("--targets chooses its own workloads: leave out --%s", name)
		}
	}
	if err := o.Complete(); err != nil {
		return err
	}
	// A lost terminal must not leave the table behind, since someone may be paying for it.
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
	defer stop()
	cmd.SetContext(ctx)
	report := newBenchReport(cmd, o.json)
	open := func() (bench.Store, error) {
		table := bench.NewTableName()
		store, err := o.openStore(table)
		if err == nil {
			report.shown.notice("Using the table " + table + ".")
		}
		return store, err
	}
	measure := o.measureWorkload
	if o.targets {
		measure = o.measureTargets
	}
	err := measure(cmd, open, report)
	if report.shown.stop(); err != nil && cmd.Context().Err() != nil {
		return fmt.Errorf("interrupted: %w", err)
	}
	return err
}

func (o *benchOptions) measureWorkload(cmd *cobra.Command, open func() (bench.Store, error), report *benchReport) error {
	store, err := open()
	if err != nil {
		return err
	}
	defer store.Close()
	result, err := bench.Run(cmd.Context(), store, o.Config, report.progress)
	if result.Seconds == 0 || err != nil && result.Operations == 0 {
		return err
	}
	return errors.Join(err, report.result(o.protocol, result), result.Err())
}

func (o *benchOptions) measureTargets(cmd *cobra.Command, open func() (bench.Store, error), report *benchReport) error {
	targets, err := bench.CheckTargets(cmd.Context(), open, o.Clients, o.WarmUp, o.Duration, report.progress)
	if len(targets) == 0 {
		return err
	}
	missed := 0
	for _, target := range targets {
		if err = errors.Join(err, target.Result.Err()); !target.Met {
			missed++
		}
	}
	if missed > 0 {
		err = errors.Join(err, fmt.Errorf("missed %d of %d targets", missed, len(targets)))
	}
	return errors.Join(err, report.targets(o.protocol, targets))
}

func (o *benchOptions) openStore(table string) (bench.Store, error) {
	tlsConfig, err := o.authorities.config()
	if err != nil {
		return nil, err
	}
	connectionString := o.connection.text()
	switch o.protocol {
	case "rest":
		return bench.OpenREST(connectionString, table, tlsConfig)
	case "grpc":
		return bench.OpenGRPC(connectionString, table, tlsConfig)
	default:
		return nil, fmt.Errorf("--protocol must be rest or grpc, not %q", o.protocol)
	}
}
