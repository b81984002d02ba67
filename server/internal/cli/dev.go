package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"trestle/server"
	"trestle/server/internal/devcluster"
	"trestle/server/internal/human"
)

var domainName = regexp.MustCompile(`^([a-z0-9_-]+\.)*[a-z][a-z0-9_-]*$`)

type devOptions struct {
	devcluster.Config
	inMemory, json bool
	seedDir        string
	accounts       []string
	faults         faultFlags
	form           connectionForm
}

func newDevCommand() *cobra.Command {
	o := &devOptions{Config: devcluster.Config{LogLevel: slog.LevelWarn}}
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run Trestle on this machine, with the development account",
		Long: `Run Trestle on this machine, with Microsoft's published development account.
On the default port, Azure's SDKs reach it with UseDevelopmentStorage=true.
Its one line of standard output, the connection string or with --json all its addresses, says that it is ready.

--seed imports each DIR/TABLE.EXT, and each DIR/ACCOUNT/TABLE.EXT for the accounts of --account.
A data directory is given each table only once, so a restart keeps your changes.

With --nodes 3 it is a real cluster of three processes, on --port, +10 and +20.
Kill one to see what clients notice. It is started again after 3 seconds.

With --oidc it also runs an issuer of bearer tokens, on --port +5, and says how to use them.
Tokens need TLS, so UseDevelopmentStorage=true does not reach it then.`,
		Example: `  trestle dev
  trestle dev --in-memory --port 0 --json --seed testdata/tables
  trestle dev --in-memory --busy 10% --short-pages 50%
  trestle dev --nodes 3 --data /tmp/cluster`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && len(o.accounts) > 0 {
				return errors.New("dev takes no arguments, and --account takes NAME:KEY as one word") // The argument may be a key.
			}
			return cobra.NoArgs(cmd, args)
		},
		PreRunE: func(cmd *cobra.Command, _ []string) error { return setFromVariable(cmd.Flags(), "memory") },
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.DataDir, "data", "./trestle-data", "`DIR` in which the data is kept")
	addKeyFileFlag(flags, &o.EncryptionKeyFile)
	flags.IntVar(&o.Port, "port", server.DefaultPort, "`PORT` for REST; gRPC is on the next, and the node uses three more; 0 picks free ports")
	flags.StringVar(&o.Host, "host", defaultHost, "`ADDRESS` that REST and gRPC listen on; the other ports stay on loopback")
	flags.StringVar(&o.Domain, "domain", "localhost", "`DOMAIN` of the ACCOUNT.DOMAIN addresses that are printed, and that the certificate of --oidc covers")
	flags.BoolVar(&o.inMemory, "in-memory", false, "keep the data in memory, and lose it on exit")
	flags.BoolVar(&o.json, "json", false, "print the addresses and all accounts' connection strings, as one line of JSON")
	flags.StringVar(&o.seedDir, "seed", "", "`DIR` of exported tables to import at the start")
	flags.StringArrayVar(&o.accounts, "account", nil, "add the account `NAME:KEY[:KEY2]`, or a list as in AZURITE_ACCOUNTS; may be repeated")
	o.faults.register(flags)
	flags.BoolVar(&o.OIDC, "oidc", false, "serve TLS, and take the bearer tokens of a local issuer")
	flags.IntVar(&o.Nodes, "nodes", 1, "run `N` nodes")
	flags.IntVar(&o.Ranges, "ranges", 0, "start a new cluster with `N` ranges (default one for each node)")
	flags.Var((*human.Duration)(&o.KeepDeleted), "keep-deleted", keepDeletedUsage)
	flags.Var((*human.Bytes)(&o.SplitBytes), "split-size", splitSizeUsage)
	flags.Var((*memorySize)(&o.Memory), "memory", memoryUsage)
	flags.Var((*logLevel)(&o.LogLevel), "log-level", logLevelUsage)
	o.form.register(flags)
	cmd.AddCommand(newDevReadyCommand())
	return cmd
}

func (o *devOptions) run(cmd *cobra.Command) error {
	o.Domain = strings.ToLower(strings.Trim(o.Domain, "."))
	switch {
	case !domainName.MatchString(o.Domain):
		return fmt.Errorf("--domain must be a name such as localhost or tables.test, with no port, not %q", o.Domain)
	case o.Nodes < 1 || o.Nodes > devcluster.MaxNodes:
		return fmt.Errorf("--nodes must be from 1 to %d, not %d", devcluster.MaxNodes, o.Nodes)
	case isGivenEmpty(cmd, "seed"):
		return errors.New("--seed must name a directory")
	case o.inMemory && cmd.Flags().Changed("data"):
		return errors.New("give either --in-memory or --data, not both")
	case o.inMemory && o.EncryptionKeyFile != "":
		return errors.New("--in-memory writes nothing to disk, and takes no --encryption-key-file")
	case o.inMemory:
		o.DataDir = ""
	case o.DataDir == "":
		return errors.New("--data must name a directory")
	}
	private, err := isLoopback(o.Host)
	if err := errors.Join(err, checkPort(cmp.Or(o.Port, server.DefaultPort), (o.Nodes-1)*server.PortStep), checkRanges(cmd, o.Ranges), checkSplitSize(o.SplitBytes)); err != nil {
		return err
	}
	if o.Faults, err = o.faults.faults(cmd.Flags()); err != nil {
		return err
	}
	if o.Accounts, err = devcluster.ParseAccounts(o.accounts); err != nil {
		return err
	}
	if o.seedDir != "" {
		files, err := findSeeds(cmd, o.seedDir, o.AllAccounts())
		if err != nil {
			return err
		}
		o.Prepare = func(r devcluster.Running) error { return seed(cmd, r, files) }
	}
	o.Notices = cmd.ErrOrStderr()
	o.Ready = func(r devcluster.Running) error { return o.announce(cmd, r, private) }
	return devcluster.Run(cmd.Context(), o.Config)
}

func newDevNodeCommand() *cobra.Command {
	return &cobra.Command{
		Use:    devcluster.ChildCommand,
		Short:  `Run one node for "trestle dev"`,
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// Ctrl-C reaches the parent too, which stops the nodes together.
			signal.Ignore(os.Interrupt)
			return devcluster.RunChild(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
}
