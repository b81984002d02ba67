package cli

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"trestle/proto/clusterpb"
	"trestle/proto/tablepb"
	"trestle/server/internal/operator"
)

type keysView struct {
	Name             string   `json:"name"`
	Keys             []string `json:"keys"`
	ConnectionString string   `json:"connection_string"`
}

func checkKeyNumber(number int) error {
	if number != 1 && number != 2 {
		return errors.New("--key must be 1 or 2")
	}
	return nil
}

func (o *accountOptions) newKeysCommand() *cobra.Command {
	var number int
	var asConnection bool
	cmd := &cobra.Command{
		Use:   "keys NAME",
		Short: "Print an account's two keys, or a connection string",
		Example: `  trestle account keys shop
  trestle account keys shop --key 2 --connection-string`,
		Args: oneArgument("NAME"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *operator.Client) error {
			if err := checkKeyNumber(number); err != nil {
				return err
			}
			account, err := c.LiveAccount(cmd.Context(), args[0])
			switch {
			case err != nil:
				return err
			case asConnection || o.form.grpcEndpoints || o.json:
				return o.printConnection(cmd, c, account, number-1)
			case cmd.Flags().Changed("key"):
				return printLine(cmd, encodeKey(account.Keys[number-1]))
			default:
				return printTable(cmd.OutOrStdout(), [][]any{{"KEY", "VALUE"}, {1, encodeKey(account.Keys[0])}, {2, encodeKey(account.Keys[1])}})
			}
		}),
	}
	cmd.Flags().IntVar(&number, "key", 1, "print only key `N`, which is 1 or 2")
	cmd.Flags().BoolVar(&asConnection, "connection-string", false, "print a connection string with that key")
	o.form.register(cmd.Flags())
	return cmd
}

func (o *accountOptions) newRotateCommand() *cobra.Command {
	var number int
	var keyFile string
	var quiet bool
	cmd := &cobra.Command{
		Use:   "rotate NAME --key N",
		Short: "Replace one of an account's keys, and print the new connection string",
		Long: `Replace one of an account's two keys, after asking. The old key stops working at once, and so does
every SAS that was made with it. To have no downtime, move clients to the other key first.`,
		Example: `  trestle account keys shop --key 2 --connection-string   # give this to the clients, and then:
  trestle account rotate shop --key 1`,
		Args: oneArgument("NAME"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *operator.Client) error {
			if err := checkKeyNumber(number); err != nil {
				return err
			}
			if args[0] == tablepb.DevAccount && number == 1 {
				return errors.New("the development account's first key is the published one, and UseDevelopmentStorage=true needs it")
			}
			key, err := chooseKey(keyFile)
			if err != nil {
				return err
			}
			account, err := c.LiveAccount(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if slices.ContainsFunc(account.Keys, func(current []byte) bool { return bytes.Equal(current, key) }) {
				return errors.New("the account has that key already, so it would go on working: give a new one")
			}
			if err := confirm(cmd, "Clients that use key %d of %s, or a SAS made with it, will be refused. Replace it?", number, account.Name); err != nil {
				return fmt.Errorf("this would lock out the clients of key %d; %w", number, err)
			}
			if err := c.RotateKey(cmd.Context(), account.Name, number-1, key); err != nil || quiet {
				return err
			}
			account.Keys[number-1] = key
			return o.printConnection(cmd, c, account, number-1)
		}),
	}
	cmd.Flags().IntVar(&number, "key", 0, "replace key `N`, which is 1 or 2 (required)")
	cmd.Flags().StringVar(&keyFile, "key-file", "", "`FILE` with the new key: at least 32 bytes, in base64 (default a random one)")
	cmd.Flags().BoolVar(&quiet, "quiet", false, "print nothing, and so no key")
	o.form.register(cmd.Flags())
	return withYes("replace it without asking", cmd)
}

// printConnection names the nodes as --join did, with the one that answered first.
func (o *accountOptions) printConnection(cmd *cobra.Command, c *operator.Client, account *clusterpb.Account, keyIndex int) error {
	connection := o.form.text(account.Name, account.Keys[keyIndex], c.Nodes())
	return o.printf(cmd, keysView{account.Name, []string{encodeKey(account.Keys[0]), encodeKey(account.Keys[1])}, connection}, "%s", connection)
}
