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
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Make a short-lived token that shows the cluster in the console",
		Long: `Make a token with which an operator signs in to the console, on any node's admin port.
It shows the cluster, but no entity and no account's key, and it can change nothing.
It is made from the cluster secret alone, so no node is asked.`,
		Example: "  trestle cluster token --valid-for 8h --cluster-secret-file cluster-secret",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if lifetime < time.Second || lifetime > console.MaxTokenLifetime {
				return fmt.Errorf("--valid-for must be from 1s to %.0fh, not %v", console.MaxTokenLifetime.Hours(), lifetime)
			}
			var secrets secret.Ring
			if err = setFromVariables(o.target); err == nil {
				secrets, err = o.proof.clusterSecret.read()
			}
			if err != nil {
				return err
			}
			expires := time.Now().Add(lifetime).UTC().Truncate(time.Second)
			token := console.OperatorToken(secrets, expires)
			return o.printf(cmd, map[string]any{"token": token, "expires": expires}, "%s", token)
		},
	}
	cmd.Flags().DurationVar(&lifetime, "valid-for", time.Hour, "how long the token works, as a `DURATION` of at most 24h")
	return cmd
}
