package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"trestle/server/internal/console"
	"trestle/server/secret"
)

func (o *clusterOptions) newTokenCommand() *cobra.Command {
	var lifetime time.Duration
	var roleName string
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Make a short-lived token that shows the cluster in the console",
		Long: `Make a token with which an operator signs in to the console, on any node's admin port.
It shows the cluster, but no entity and no account's key, and it can change nothing.
With --role auditor it also reads the audit trail and lists keys. With --role admin it also makes and revokes
named keys, and so can reach any account's data. The console refuses a role that the credential lacks.
It is made from the cluster secret or an operator's credential alone, so no node is asked. It ends if that does.`,
		Example: "  trestle cluster token --valid-for 8h --cluster-secret-file cluster-secret",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if lifetime < time.Second || lifetime > console.MaxTokenLifetime {
				return fmt.Errorf("--valid-for must be from 1s to %.0fh, not %v", console.MaxTokenLifetime.Hours(), lifetime)
			}
			role, err := parseRole(roleName, console.TokenRoles())
			if err != nil {
				return err
			}
			proof, err := o.findProof(cmd)
			if err != nil {
				return err
			}
			expires := time.Now().Add(lifetime).UTC().Truncate(time.Second)
			token := console.OperatorToken(proof, role, expires)
			return o.printf(cmd, map[string]any{"token": token, "expires": expires}, "%s", token)
		},
	}
	cmd.Flags().DurationVar(&lifetime, "valid-for", time.Hour, "how long the token works, as a `DURATION` of at most 24h")
	cmd.Flags().StringVar(&roleName, "role", "monitor", "`ROLE` that the token has: "+listRoles(console.TokenRoles()))
	return cmd
}

// findProof is findCluster for a command that needs no node.
func (o *clusterOptions) findProof(cmd *cobra.Command) (secret.Proof, error) {
	if err := o.proof.choose(o.target); err != nil {
		return nil, err
	}
	if !o.proof.isGiven() {
		if _, proof, err := o.findCluster(cmd); err == nil {
			return proof, nil
		}
	}
	return o.proof.read()
}
