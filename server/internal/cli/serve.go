package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"trestle/server"
	"trestle/server/internal/certificate"
	"trestle/server/internal/datadir"
	"trestle/server/internal/human"
	"trestle/server/internal/memory"
)

const (
	defaultHost = "127.0.0.1"

	defaultKeepDeleted = 24 * time.Hour

	maxZoneBytes = 63
	maxNameBytes = 253
	// A node that misses one survey, which waits a second, is not dead.
	minDeadAfter = 2 * time.Second
	// Any slower, and a range of the default size would take hours to rebuild.
	minSnapshotRate human.Bytes = 16 << 10
)

type serveOptions struct {
	server.Config
	clusterSecret   clusterSecretFlag
	tlsCert, tlsKey string
	allowPlaintext  bool
	trustedProxies  []string
	logLevel        slog.Level
	logFormat       logFormat
}

func newServeCommand() *cobra.Command {
	o := &serveOptions{logFormat: textLogs, Config: server.Config{
		LogBytes: server.DefaultLogBytes, SnapshotRate: server.DefaultSnapshotRate,
		ScrubRate: server.DefaultScrubRate, KeepDeleted: defaultKeepDeleted, Restart: restartProcess,
	}}
	cmd := &cobra.Command{
		Use:   "serve --data DIR",
		Short: "Run one node of a cluster",
		Long: `Run one node of a cluster. New nodes wait until "trestle init" makes a cluster of them.

Every node needs the same cluster secret, from TRESTLE_CLUSTER_SECRET or a file.
A node uses five ports from --port on: REST, gRPC, cluster traffic, gossip, and one for health checks, metrics
and the console.
Each flag also has a variable, which the flag overrides: --tls-cert is TRESTLE_TLS_CERT.
SIGTERM and Ctrl-C finish the requests in flight, and then stop the node.`,
		Example: `  (umask 077; openssl rand -hex 32 > cluster-secret)
  trestle serve --data /var/lib/trestle --cluster-secret-file cluster-secret \
    --host 0.0.0.0 --tls-cert node.crt --tls-key node.key \
    --join db1:10002,db2:10002,db3:10002`,
		Args:    cobra.NoArgs,
		PreRunE: readVariables,
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.DataDir, "data", "", "`DIR` in which the node keeps its identity and data (required, unless --router-only)")
	addKeyFileFlag(flags, &o.EncryptionKeyFile)
	flags.IntVar(&o.Port, "port", server.DefaultPort, "`PORT` for REST, and the first of the node's five")
	flags.StringVar(&o.Host, "host", defaultHost, "`ADDRESS` that REST and gRPC listen on; 0.0.0.0 is every interface")
	flags.StringVar(&o.ClusterHost, "cluster-host", "", "`ADDRESS` that cluster traffic and gossip listen on (default --host)")
	flags.StringVar(&o.AdminHost, "admin-host", "", "`ADDRESS` that probes, metrics and the console listen on (default --host)")
	flags.StringVar(&o.Advertise, "advertise", "", "`ADDRESS` at which other nodes reach this one (default --cluster-host, or a private address)")
	flags.StringSliceVar(&o.Join, "join", nil, "other nodes, as `HOST:PORT,...` with each one's --port; this node may be among them")
	o.clusterSecret.register(flags)
	flags.StringVar(&o.tlsCert, "tls-cert", "", "PEM `FILE` with the certificate chain for REST and gRPC")
	flags.StringVar(&o.tlsKey, "tls-key", "", "PEM `FILE` with the certificate's private key")
	flags.BoolVar(&o.allowPlaintext, "allow-plaintext", false, "serve REST and gRPC without TLS beyond loopback, as behind a proxy that has it")
	o.registerOIDC(flags)
	flags.StringVar(&o.Domain, "domain", "", "also let REST clients address an account as the host ACCOUNT.`DOMAIN`")
	flags.StringSliceVar(&o.trustedProxies, "trusted-proxies", nil, "addresses or networks, as `CIDR,...`, whose forwarding headers are believed")
	flags.StringVar(&o.Name, "name", "", "`NAME` that no other node has; a node with an emptied disk takes the place of the one that had it")
	flags.StringVar(&o.Zone, "zone", "", "`NAME` of the node's place, such as a rack; each range's replicas spread over zones")
	flags.BoolVar(&o.RouterOnly, "router-only", false, "serve clients but hold no data; needs --join, and takes no --data")
	flags.Var((*memorySize)(&o.Memory), "memory", memoryUsage)
	flags.Var((*human.Duration)(&o.KeepDeleted), "keep-deleted", keepDeletedUsage)
	flags.Var((*human.Bytes)(&o.SplitBytes), "split-size", splitSizeUsage)
	flags.IntVar(&o.SplitLoad, "split-load", server.DefaultSplitLoad, "split a range that reads and writes more than `N` entities a second for 20 seconds")
	flags.DurationVar(&o.MergeAfter, "merge-after", server.DefaultMergeAfter, "how long two small neighbouring ranges must be quiet before they merge")
	flags.Var((*human.Bytes)(&o.SnapshotRate), "snapshot-rate", "`SIZE` that the node sends each second, at most, to build replicas on others")
	flags.DurationVar(&o.DeadAfter, "dead-after", server.DefaultDeadAfter, "how long a node may be silent before its replicas are rebuilt elsewhere")
	flags.Var((*human.Bytes)(&o.LogBytes), "raft-log-size", "`SIZE` of the log that each range keeps for replicas that fall behind")
	flags.Var((*human.Bytes)(&o.JournalBytes), "journal-size", "`SIZE` of the changes that the node keeps for a standby or a continuous backup that is behind (default a quarter of the disk)")
	flags.Var((*human.Bytes)(&o.ScrubRate), "scrub-rate", "`SIZE` of its data that the node reads each second, at most, to check it")
	flags.DurationVar(&o.ScrubEvery, "scrub-every", server.DefaultScrubEvery, "how often all data is checked for damage, and replicas compared")
	flags.BoolVar(&o.Profiling, "profiling", false, "serve Go's profiles under /debug/pprof/ on the admin port, to anyone who can reach it")
	flags.BoolVar(&o.NameConsumers, "name-consumers", false, "give each feed consumer's lag in /metrics, with its name, table and account, to anyone who can reach the admin port")
	flags.Var((*logLevel)(&o.logLevel), "log-level", logLevelUsage)
	flags.Var(&o.logFormat, "log-format", "`FORMAT` of the log: text or json")
	flags.DurationVar(&o.SlowQuery, "slow-query", server.DefaultSlowQuery, "log each request that takes longer than this")
	addFaultFlags(flags, &o.Config)
	return cmd
}

func (o *serveOptions) run(cmd *cobra.Command) error {
	o.Logger = startLogging(cmd.ErrOrStderr(), o.logFormat, o.logLevel)
	if err := o.complete(cmd.Context()); err != nil {
		return err
	}
	o.Clock = wallClock(cmd.Context())
	if !o.RouterOnly {
		if _, err := datadir.ReadKeys(o.EncryptionKeyFile, o.DataDir); err != nil {
			return err
		}
		if err := datadir.Prepare(o.DataDir, false); err != nil {
			return err
		}
	}
	o.Memory = memory.Adopt(o.Memory, o.Logger)
	node, err := server.Start(o.Config)
	if err != nil {
		return err
	}
	o.Logger.Info("listening", "rest", node.RESTAddr(), "grpc", node.GRPCAddr(), "tls", o.TLS != nil, "memory_mib", o.Memory>>20)
	return node.Run(cmd.Context())
}

// restartProcess replaces the process with a new run of the same command, and returns only if it can't, as on Windows.
func restartProcess() error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	return syscall.Exec(program, os.Args, os.Environ())
}

// complete checks the flags and fills in the rest of the Config, before anything is made on disk.
func (o *serveOptions) complete(ctx context.Context) (err error) {
	o.Join = trimAll(o.Join)
	if err := cmp.Or(o.checkRole(), o.checkPlacement(), checkSplitSize(o.SplitBytes), checkPort(o.Port, 0)); err != nil {
		return err
	}
	if o.SlowQuery <= 0 {
		return fmt.Errorf("--slow-query must be above 0, not %v; for no such lines, give 1h", o.SlowQuery)
	}
	if o.TrustedProxies, err = parseNetworks(o.trustedProxies); err != nil {
		return fmt.Errorf("--trusted-proxies: %w", err)
	}
	if err := o.checkOIDC(); err != nil {
		return err
	}
	if o.Secrets, err = o.clusterSecret.read(); err != nil {
		return err
	}
	o.ClusterHost, o.AdminHost = cmp.Or(o.ClusterHost, o.Host), cmp.Or(o.AdminHost, o.Host)
	o.TLS, err = o.publicTLS(ctx)
	return err
}

func (o *serveOptions) checkRole() error {
	switch {
	case !o.RouterOnly && o.DataDir == "":
		return errors.New("name the node's data directory with --data or TRESTLE_DATA")
	case o.RouterOnly && o.DataDir != "":
		return errors.New("a --router-only node holds no data: leave out --data and TRESTLE_DATA")
	case o.RouterOnly && len(o.Join) == 0:
		return errors.New("a --router-only node needs other nodes: name them with --join HOST:PORT,... or TRESTLE_JOIN")
	default:
		return nil
	}
}

func (o *serveOptions) checkPlacement() error {
	switch {
	case len(o.Zone) > maxZoneBytes || !human.IsPrintable(o.Zone):
		return fmt.Errorf("--zone must be at most %d bytes of printable text", maxZoneBytes)
	case len(o.Name) > maxNameBytes || !human.IsPrintable(o.Name) || strings.ContainsAny(o.Name, ", "):
		return fmt.Errorf("--name must be at most %d bytes of printable text, without commas or spaces", maxNameBytes)
	case o.SplitLoad < 1:
		return fmt.Errorf("--split-load must be at least 1, not %d", o.SplitLoad)
	case o.SnapshotRate < int64(minSnapshotRate):
		return fmt.Errorf("--snapshot-rate must be at least %v, not %v", minSnapshotRate, human.Bytes(o.SnapshotRate))
	case o.ScrubRate < int64(minSnapshotRate):
		return fmt.Errorf("--scrub-rate must be at least %v, not %v", minSnapshotRate, human.Bytes(o.ScrubRate))
	case o.ScrubEvery < time.Second:
		return fmt.Errorf("--scrub-every must be at least %v, not %v", time.Second, o.ScrubEvery)
	case o.MergeAfter < time.Second:
		return fmt.Errorf("--merge-after must be at least %v, not %v", time.Second, o.MergeAfter)
	case o.DeadAfter < minDeadAfter:
		return fmt.Errorf("--dead-after must be at least %v, not %v", minDeadAfter, o.DeadAfter)
	default:
		return nil
	}
}

// publicTLS returns nil only where plain text is safe, or was asked for.
func (o *serveOptions) publicTLS(ctx context.Context) (*tls.Config, error) {
	private, err := isLoopback(o.Host)
	switch {
	case err != nil:
		return nil, err
	case (o.tlsCert == "") != (o.tlsKey == ""):
		return nil, errors.New("--tls-cert and --tls-key go together")
	case o.tlsCert != "":
		config, err := certificate.Watch(ctx, o.tlsCert, o.tlsKey, o.Logger)
		if err != nil {
			return nil, fmt.Errorf("load --tls-cert and --tls-key: %w", err)
		}
		return config, nil
	case private || o.allowPlaintext:
		return nil, nil
	default:
		return nil, fmt.Errorf("--host %q would serve plain text beyond this machine: give --tls-cert and --tls-key, or --allow-plaintext", o.Host)
	}
}
