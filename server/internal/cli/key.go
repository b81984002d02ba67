package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"trestle/proto/clusterpb"
	"trestle/server/internal/operator"
)

func newKeyCommand() *cobra.Command {
	o := new(accountOptions)
	cmd := &cobra.Command{
		Use:   "key",
		Short: "Manage an account's named keys, each with a role",
		Long: `Manage an account's named keys. A client uses one just as it does the account's own, but may do only what its role allows.
A reader reads. A writer also changes entities and creates tables. An owner also deletes tables and changes their settings.
These commands find the cluster, and prove who is calling, as "trestle cluster" does.`,
		Example: `  trestle key create shop checkout --role writer --table Orders --table Carts
  trestle key create shop reports --role reader --expires 90d
  trestle key list shop
  trestle key revoke shop reports`,
	}
	o.register(cmd)
	return group(cmd, o.newCreateKeyCommand(), o.newListKeysCommand(), o.newRevokeKeyCommand())
}

// accountArguments refuses an empty ACCOUNT, which would stand for the cluster.
func accountArguments(more ...string) cobra.PositionalArgs {
	return cobra.MatchAll(arguments(append([]string{"ACCOUNT"}, more...)...), func(cmd *cobra.Command, args []string) error {
		return oneArgument("ACCOUNT")(cmd, args[:1])
	})
}

func (o *accountOptions) newCreateKeyCommand() *cobra.Command {
	var given principalFlags
	var keyFile string
	var quiet bool
	cmd := &cobra.Command{
		Use:   "create ACCOUNT NAME --role ROLE",
		Short: "Make a named key, and print its connection string",
		Long: `Make a named key, and print its connection string, which no command shows again.
NAME is up to 40 lower-case letters, digits and hyphens, and begins with a letter.`,
		Args: accountArguments("NAME"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *operator.Client) error {
			p, err := given.principal(clusterpb.Principal_KIND_KEY, args[1], clusterpb.AccountRoles())
			if err != nil {
				return err
			}
			if quiet && keyFile == "" {
				return errors.New("--quiet needs --key-file, since no command shows the key again")
			}
			if p.Secret, err = chooseKey(keyFile); err != nil {
				return err
			}
			if err := c.AddPrincipal(cmd.Context(), args[0], p); err != nil || quiet {
				return err
			}
			view := struct {
				principalView
				Key              string `json:"key"`
				ConnectionString string `json:"connection_string"`
			}{viewPrincipal(args[0], p, nil), encodeKey(p.Secret), o.form.text(args[0], p.Secret, c.Nodes())}
			return o.printf(cmd, view, "%s", view.ConnectionString)
		}),
	}
	given.register(cmd.Flags(), listRoles(clusterpb.AccountRoles()))
	given.registerTables(cmd.Flags())
	cmd.Flags().StringVar(&keyFile, "key-file", "", "`FILE` with the key: at least 32 bytes, in base64 (default a random one)")
	cmd.Flags().BoolVar(&quiet, "quiet", false, "with --key-file, print nothing")
	o.form.register(cmd.Flags())
	return cmd
}

func (o *accountOptions) newListKeysCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list ACCOUNT",
		Short: "List an account's keys, with each one's role and last use",
		Long:  `List an account's keys: its own, 1 and 2, and the named ones. A last use is right to within a minute, and counts the key's SAS tokens.`,
		Args:  accountArguments(),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *operator.Client) error {
			views, err := listPrincipals(cmd, c, args[0], true)
			if err != nil {
				return err
			}
			rows := [][]any{{"KEY", "ROLE", "TABLES", "EXPIRES", "LAST USED"}}
			for _, v := range views {
				rows = append(rows, []any{v.Name, v.Role, v.tables(), v.expiry(), v.lastUse()})
			}
			return summaryForm{o.json}.print(cmd, rows, views)
		}),
	}
}

func (o *accountOptions) newRevokeKeyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke ACCOUNT NAME",
		Short: "End a named key at once, and every SAS that was made with it",
		Args:  accountArguments("NAME"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *operator.Client) error {
			account, name := args[0], args[1]
			if name == clusterpb.OwnKeyName(0) || name == clusterpb.OwnKeyName(1) {
				return fmt.Errorf(`key %s is one of the account's own, which "trestle account rotate %s --key %[1]s" replaces`, name, account)
			}
			p := &clusterpb.Principal{Kind: clusterpb.Principal_KIND_KEY, Name: name}
			return o.revoke(cmd, c, account, p, fmt.Sprintf("key %.50q of the account %s", name, account), "key list "+account)
		}),
	}
}
