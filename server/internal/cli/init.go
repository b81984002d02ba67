package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"trestle/proto/entity"
	"trestle/proto/tablepb"
	"trestle/server"
)

type initOptions struct {
	server.Genesis
	nodes           []string
	clusterSecret   clusterSecretFlag
	accountKeyFile  string
	form            connectionForm
	timeout         time.Duration
	quiet, ifNeeded bool
	noAccount       bool
}

func newInitCommand() *cobra.Command {
	o := new(initOptions)
	cmd := &cobra.Command{
		Use:   "init --join HOST:PORT,...",
		Short: "Make a cluster of new nodes, once",
		Long: `Make a cluster of nodes that "trestle serve" is running, and print its first account's connection string.
Nothing is done unless every node can be reached, has found the others, and is in no cluster yet.

The connection string holds the account's key, so keep it safe. The key is random,
unless TRESTLE_ACCOUNT_KEY or --account-key-file gives one in base64.
Each flag also has a variable, which the flag overrides: --join is TRESTLE_JOIN.`,
		Example: `  trestle init --cluster-secret-file cluster-secret --join db1:10002,db2:10002,db3:10002
  trestle init --cluster-secret-file cluster-secret --join 127.0.0.1:10002 --replicas 1`,
		Args:    cobra.NoArgs,
		PreRunE: readVariables,
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&o.nodes, "join", nil, "all the nodes, as `HOST:PORT,...` with each one's --port (required)")
	flags.IntVar(&o.Replicas, "replicas", 3, "keep `N` copies of the data")
	flags.IntVar(&o.Ranges, "ranges", 0, "start with `N` ranges (default one for each node)")
	flags.StringVar(&o.Account, "account", "trestle", "`NAME` of the first account: 3 to 24 lower-case letters and digits")
	flags.BoolVar(&o.noAccount, "no-account", false, "make no account, as for a cluster that is to be a standby")
	flags.StringVar(&o.accountKeyFile, "account-key-file", "", "`FILE` with the account's key, in place of "+accountKeyVariable)
	o.clusterSecret.register(flags)
	o.form.register(flags)
	flags.BoolVar(&o.quiet, "quiet", false, "print no connection string, and so no key; the key must then be given")
	flags.BoolVar(&o.ifNeeded, "if-needed", false, "succeed, doing nothing, if a node is in a cluster already")
	flags.DurationVar(&o.timeout, "timeout", 30*time.Second, "how long to wait for the nodes")
	return cmd
}

func (o *initOptions) run(cmd *cobra.Command) error {
	o.nodes = trimAll(o.nodes)
	if err := cmp.Or(o.check(), checkRanges(cmd, o.Ranges)); err != nil {
		return err
	}
	secrets, err := o.clusterSecret.read()
	if err != nil {
		return err
	}
	key, err := readAccountKey(o.accountKeyFile)
	if err != nil {
		return err
	}
	o.Keys, o.Ranges = [][]byte{key, newAccountKey()}, cmp.Or(o.Ranges, len(o.nodes))
	if o.noAccount {
		o.Account, o.quiet = "", true
	}

	ctx, cancel := context.WithTimeout(cmd.Context(), o.timeout)
	defer cancel()
	nodes, err := server.Init(ctx, secrets, o.nodes, o.Genesis)
	if errors.Is(err, server.ErrAlreadyInitialized) && o.ifNeeded {
		notef(cmd, "The nodes are in a cluster already, so nothing was done.")
		return nil
	}
	if errors.Is(err, server.ErrInitInDoubt) && !o.quiet {
		notef(cmd, "If a second run says that the nodes are in a cluster, this is its connection string.")
		err = errors.Join(err, printLine(cmd, o.form.text(o.Account, key, nodes)))
	}
	if err != nil {
		return err
	}
	notef(cmd, "Made a cluster (nodes: %d, replicas: %d, ranges: %d).", len(nodes), o.Replicas, o.Ranges)
	if o.quiet {
		return nil
	}
	notef(cmd, "Keep its connection string safe: it holds the key of account %q.", o.Account)
	return printLine(cmd, o.form.text(o.Account, key, nodes))
}

func (o *initOptions) check() error {
	switch {
	case len(o.nodes) == 0:
		return errors.New("name the cluster's nodes with --join HOST:PORT,... or TRESTLE_JOIN")
	case o.Replicas < 1 || o.Replicas > len(o.nodes):
		return fmt.Errorf("--replicas is %d, but must be from 1 to the number of nodes in --join, which is %d", o.Replicas, len(o.nodes))
	case o.Account == tablepb.DevAccount:
		return fmt.Errorf(`%s is the development account, which only "trestle dev" serves: choose another --account`, o.Account)
	case !entity.IsAccountName(o.Account):
		return fmt.Errorf("--account must be 3 to 24 lower-case letters and digits, not %q", o.Account)
	case o.quiet && !o.noAccount && o.accountKeyFile == "" && os.Getenv(accountKeyVariable) == "":
		return fmt.Errorf("--quiet needs the account's key, from %s or --account-key-file", accountKeyVariable)
	case o.timeout <= 0:
		return errors.New("--timeout must be positive")
	default:
		return nil
	}
}
