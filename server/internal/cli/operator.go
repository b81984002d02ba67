package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"trestle/proto/clusterpb"
	"trestle/server/internal/operator"
	"trestle/server/secret"
)

func newOperatorCommand() *cobra.Command {
	o := new(clusterOptions)
	cmd := &cobra.Command{
		Use:   "operator",
		Short: "Manage operators' credentials, which stand in for the cluster secret",
		Long: `Manage operators' credentials. Commands that call a running cluster take one, in place of the cluster secret,
from --credential-file or TRESTLE_CREDENTIAL. Each has a role:

  monitor           looks at the cluster, its standbys and its list of accounts, as every role may
  auditor           reads the audit trail, and lists keys, grants and operators
  backup            takes backups, and so reads every entity and the audit trail, but no account's keys
  backup-with-keys  also reads accounts' keys
  admin             does all that these commands can, but never acts as a node`,
		Example: `  (umask 077; trestle operator create nightly --role backup > nightly.credential)
  trestle backup ./backups --credential-file nightly.credential
  trestle operator revoke nightly`,
	}
	o.register(cmd)
	return group(cmd, o.newCreateOperatorCommand(), o.newListOperatorsCommand(), o.newRevokeOperatorCommand())
}

func (o *clusterOptions) newCreateOperatorCommand() *cobra.Command {
	var given principalFlags
	cmd := &cobra.Command{
		Use:   "create NAME --role ROLE",
		Short: "Make a credential, and print it",
		Long: `Make a credential, and print it. The cluster does not keep its private key, so no command shows it again.
NAME is up to 40 lower-case letters, digits and hyphens, and begins with a letter.`,
		Args: oneArgument("NAME"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *operator.Client) error {
			p, err := given.principal(clusterpb.Principal_KIND_KEY, args[0], clusterpb.ClusterRoles())
			if err != nil {
				return err
			}
			credential, cluster := secret.NewCredential(p.Name)
			p.Secret, p.PublicKey = cluster.Seed, cluster.Other
			if err := c.AddPrincipal(cmd.Context(), "", p); err != nil {
				return err
			}
			view := struct {
				principalView
				Credential string `json:"credential"`
			}{viewPrincipal("", p, nil), credential.Text()}
			return o.printf(cmd, view, "%s", view.Credential)
		}),
	}
	given.register(cmd.Flags(), listRoles(clusterpb.ClusterRoles()))
	return cmd
}

func (o *clusterOptions) newListOperatorsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the credentials, with each one's role and last use",
		Args:  cobra.NoArgs,
		RunE: o.connected(func(cmd *cobra.Command, _ []string, c *operator.Client) error {
			views, err := listPrincipals(cmd, c, "", true)
			if err != nil {
				return err
			}
			rows := [][]any{{"OPERATOR", "ROLE", "EXPIRES", "LAST USED"}}
			for _, v := range views {
				rows = append(rows, []any{v.Name, v.Role, v.expiry(), v.lastUse()})
			}
			return summaryForm{o.json}.print(cmd, rows, views)
		}),
	}
}

func (o *clusterOptions) newRevokeOperatorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke NAME",
		Short: "End a credential at once, even for a command that is running",
		Args:  oneArgument("NAME"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *operator.Client) error {
			p := &clusterpb.Principal{Kind: clusterpb.Principal_KIND_KEY, Name: args[0]}
			return o.revoke(cmd, c, "", p, fmt.Sprintf("credential %.50q", p.Name), "operator list")
		}),
	}
}
