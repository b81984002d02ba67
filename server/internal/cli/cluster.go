package cli

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"trestle/server"
	"trestle/server/internal/devcluster"
	"trestle/server/internal/human"
	"trestle/server/internal/operator"
	"trestle/server/secret"
)

// clusterOptions are what every command that needs the cluster secret or a credential takes.
type clusterOptions struct {
	// target is the flags that say which cluster. They alone have variables: TRESTLE_YES would be a trap.
	target *pflag.FlagSet
	nodes  []string
	proof  proofFlags
	json   bool
}

func newClusterCommand() *cobra.Command {
	o := new(clusterOptions)
	cmd := &cobra.Command{
		Use:   "cluster",
		Short: "Look at a running cluster, or change it",
		Long: `Look at a running cluster, or change it.

Name any of its nodes with --join or TRESTLE_JOIN, and give the cluster secret with
--cluster-secret-file or TRESTLE_CLUSTER_SECRET, or an operator's credential with --credential-file
or TRESTLE_CREDENTIAL. Your own "trestle dev" needs neither, and on the default port it needs no --join.`,
		Example: `  trestle cluster status
  trestle cluster ranges --json --join 127.0.0.1:20002
  trestle cluster drain db4:10002 --cluster-secret-file cluster-secret --join db1:10002,db2:10002`,
	}
	o.register(cmd)
	return group(cmd, o.newStatusCommand(), o.newRangesCommand(), o.newDrainCommand(), o.newReplicasCommand(), o.newVerifyCommand(), o.newUpgradeCommand(),
		o.newTokenCommand())
}

func (o *clusterOptions) register(cmd *cobra.Command) {
	o.target = new(pflag.FlagSet)
	o.target.StringSliceVar(&o.nodes, "join", nil, "nodes, as `HOST:PORT,...` with each one's --port; the first that answers is used")
	o.proof.register(o.target)
	cmd.PersistentFlags().AddFlagSet(o.target)
	cmd.PersistentFlags().BoolVar(&o.json, "json", false, "print the result as JSON")
}

// connected makes a command's RunE of a function that needs the cluster.
func (o *clusterOptions) connected(run func(*cobra.Command, []string, *operator.Client) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := o.proof.choose(o.target); err != nil {
			return err
		}
		nodes, proof, err := o.findCluster(cmd)
		if err != nil {
			return err
		}
		c, err := operator.Dial(proof, nodes)
		if err != nil {
			return err
		}
		defer c.Close()
		c.Waiting = func(left string) { notef(cmd, "Waiting: %s", human.Safe(left)) }
		return run(cmd, args, c)
	}
}

// findCluster falls back on the record of this user's "trestle dev" for what the flags leave out.
func (o *clusterOptions) findCluster(cmd *cobra.Command) (nodes []string, proof secret.Proof, err error) {
	if nodes = trimAll(o.nodes); len(nodes) == 0 {
		dev, err := devcluster.Find(server.DefaultPort)
		switch {
		case o.proof.clusterSecret.path != "" || errors.Is(err, fs.ErrNotExist):
			return nil, nil, errors.New(`name a node with --join HOST:PORT or TRESTLE_JOIN: only a running "trestle dev" on the default port needs none`)
		case err != nil:
			return nil, nil, fmt.Errorf(`there is no --join, and "trestle dev" cannot be looked for: %w`, err)
		case o.proof.isGiven():
			notef(cmd, `There is no --join, so this is about your "trestle dev".`)
		}
		if nodes = dev.Nodes; !o.proof.usesCredential {
			proof, err = secret.Parse(dev.Secret)
			return nodes, proof, err
		}
	}
	if !o.proof.isGiven() {
		if dev, err := devcluster.FindNode(nodes[0]); err == nil {
			proof, err = secret.Parse(dev.Secret)
			return nodes, proof, err
		}
	}
	proof, err = o.proof.read()
	return nodes, proof, err
}

// printf gives a command's result as JSON, or else as a line of text.
func (o *clusterOptions) printf(cmd *cobra.Command, result any, format string, args ...any) error {
	if o.json {
		return printJSON(cmd.OutOrStdout(), result)
	}
	return printLine(cmd, human.Safe(fmt.Sprintf(format, args...)))
}
