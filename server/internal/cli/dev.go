package cli

import (
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"trestle/client"
	"trestle/proto/tablepb"
	"trestle/server"
	"trestle/server/internal/devcluster"
	"trestle/server/internal/human"
)

var domainName = regexp.MustCompile(`^([a-z0-9_-]+\.)*[a-z][a-z0-9_-]*$`)

type devOptions struct {
	devcluster.Config
	inMemory bool
	form     connectionForm
}

func newDevCommand() *cobra.Command {
	o := &devOptions{Config: devcluster.Config{LogLevel: slog.LevelWarn}}
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run Trestle on this machine, with the development account",
		Long: `Run Trestle on this machine, with Microsoft's published development account.
On the default port, Azure's SDKs reach it with UseDevelopmentStorage=true.
The connection string is printed once requests can be served.

With --nodes 3 it is a real cluster of three processes, on --port, +10 and +20.
Kill one to see what clients notice. It is started again after 3 seconds.

With --oidc it also runs an issuer of bearer tokens, on --port +5, and says how to use them.
Tokens need TLS, so UseDevelopmentStorage=true does not reach it then.`,
		Example: `  trestle dev
  trestle dev --in-memory --port 20002
  trestle dev --nodes 3 --data /tmp/cluster`,
		Args:    cobra.NoArgs,
		PreRunE: func(cmd *cobra.Command, _ []string) error { return setFromVariable(cmd.Flags(), "memory") },
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.DataDir, "data", "./trestle-data", "`DIR` in which the data is kept")
	addKeyFileFlag(flags, &o.EncryptionKeyFile)
	flags.IntVar(&o.Port, "port", server.DefaultPort, "`PORT` for REST; gRPC is on the next, and the node uses three more")
	flags.StringVar(&o.Host, "host", defaultHost, "`ADDRESS` that REST and gRPC listen on; the other ports stay on loopback")
	flags.StringVar(&o.Domain, "domain", "localhost", "`DOMAIN` of the ACCOUNT.DOMAIN addresses that are printed, and that the certificate of --oidc covers")
	flags.BoolVar(&o.inMemory, "in-memory", false, "keep the data in memory, and lose it on exit")
	flags.BoolVar(&o.OIDC, "oidc", false, "serve TLS, and take the bearer tokens of a local issuer")
	flags.IntVar(&o.Nodes, "nodes", 1, "run `N` nodes")
	flags.IntVar(&o.Ranges, "ranges", 0, "start a new cluster with `N` ranges (default one for each node)")
	flags.Var((*human.Duration)(&o.KeepDeleted), "keep-deleted", keepDeletedUsage)
	flags.Var((*human.Bytes)(&o.SplitBytes), "split-size", splitSizeUsage)
	flags.Var((*memorySize)(&o.Memory), "memory", memoryUsage)
	flags.Var((*logLevel)(&o.LogLevel), "log-level", logLevelUsage)
	o.form.register(flags)
	return cmd
}

func (o *devOptions) run(cmd *cobra.Command) error {
	o.Domain = strings.ToLower(strings.Trim(o.Domain, "."))
	switch {
	case !domainName.MatchString(o.Domain):
		return fmt.Errorf("--domain must be a name such as localhost or tables.test, with no port, not %q", o.Domain)
	case o.Nodes < 1 || o.Nodes > devcluster.MaxNodes:
		return fmt.Errorf("--nodes must be from 1 to %d, not %d", devcluster.MaxNodes, o.Nodes)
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
	if err := errors.Join(err, checkPort(o.Port, (o.Nodes-1)*devcluster.PortStep), checkRanges(cmd, o.Ranges), checkSplitSize(o.SplitBytes)); err != nil {
		return err
	}
	o.Notices = cmd.ErrOrStderr()
	o.Ready = func() error {
		if !private {
			fmt.Fprintln(o.Notices, "Warning: the development account's key is published, so whoever can reach this port can read and change everything.")
		}
		location := "in " + o.DataDir
		if o.inMemory {
			location = "in memory"
		}
		fmt.Fprintf(o.Notices, "Trestle is ready, with its data %s. Ctrl-C stops it.\n", location)
		fmt.Fprintf(o.Notices, "Its console is at %s\n", o.ConsoleURL())
		key, _ := base64.StdEncoding.DecodeString(tablepb.DevKey) // It is a constant.
		byDomain := client.Account{Name: tablepb.DevAccount, Key: key, TableEndpoint: o.DomainURL(tablepb.DevAccount)}
		fmt.Fprintf(o.Notices, "For .NET, use %s\n", byDomain.ConnectionString())
		var nodes []server.NodeInfo
		for _, address := range o.Addresses() {
			nodes = append(nodes, server.NodeInfo{Address: address, TLS: o.OIDC})
		}
		return printLine(cmd, o.form.text(tablepb.DevAccount, key, nodes))
	}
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
