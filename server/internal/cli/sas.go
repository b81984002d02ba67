package cli

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"trestle/client"
	"trestle/proto/entity"
	"trestle/server/internal/auth"
	"trestle/server/internal/human"
)

const defaultSASLifetime = "1h"

type sasOptions struct {
	auth.SASRequest
	connection    connectionFlag
	form          connectionForm
	start, expiry string
	output        string
}

func newSASCommand() *cobra.Command {
	o := new(sasOptions)
	cmd := &cobra.Command{
		Use:   "sas",
		Short: "Make a shared access signature for a table or an account",
		Long: `Make a shared access signature (SAS), which gives limited access without the account's key.
It is signed here, with the key in the connection string; no server is asked.
A SAS cannot be revoked, but by replacing that key or by changing the access policy that it names.`,
		Example: `  trestle sas table Orders --permissions r --expiry 24h
  trestle sas table Orders --permissions raud --start-pk acme --end-pk acme -o connection-string
  trestle sas account --permissions rl --expiry 2030-01-01T00:00:00Z`,
	}
	flags := cmd.PersistentFlags()
	o.connection.register(flags)
	flags.StringVar(&o.start, "start", "", "`TIME` from which it is valid, as for --expiry (default at once)")
	flags.StringVar(&o.expiry, "expiry", "", "`TIME` at which it ends: a date, a time such as 2030-01-01T00:00:00Z, or a duration from now (default 1h)")
	flags.StringVar(&o.IP, "ip", "", "allow only this `ADDRESS`, or two joined by a hyphen and those between")
	flags.BoolVar(&o.HTTPSOnly, "https-only", false, "allow only requests over TLS")
	flags.StringVarP(&o.output, "output", "o", "token", "`FORM` to print: token, url or connection-string")
	o.form.register(flags)

	table := &cobra.Command{
		Use:   "table TABLE",
		Short: "Make a SAS for one table, or for a range of its keys",
		Args:  oneArgument("TABLE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Table = args[0]
			return o.run(cmd)
		},
	}
	table.Flags().StringVar(&o.Permissions, "permissions", "", "`LETTERS` from r (read), a (add), u (update) and d (delete) (default r)")
	table.Flags().StringVar(&o.Policy, "policy", "", "`ID` of a stored access policy, from \"trestle policy set\", which then gives what is left out here")
	table.Flags().StringVar(&o.StartPartitionKey, "start-pk", "", "the least PartitionKey, as `KEY`")
	table.Flags().StringVar(&o.StartRowKey, "start-rk", "", "the least RowKey within --start-pk, as `KEY`")
	table.Flags().StringVar(&o.EndPartitionKey, "end-pk", "", "the greatest PartitionKey, as `KEY`")
	table.Flags().StringVar(&o.EndRowKey, "end-rk", "", "the greatest RowKey within --end-pk, as `KEY`")

	account := &cobra.Command{
		Use:   "account",
		Short: "Make a SAS for all of an account's tables",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	account.Flags().StringVar(&o.Permissions, "permissions", "",
		"`LETTERS` from r (read), w (write settings), d (delete), l (list tables), a (add), c (create tables) and u (update) (default r)")
	account.Flags().StringVar(&o.ResourceTypes, "resource-types", "sco", "`LETTERS` from s (the service), c (tables) and o (entities)")
	return group(cmd, table, account)
}

func (o *sasOptions) run(cmd *cobra.Command) (err error) {
	// An empty bound is signed as none, which would allow far more than was meant.
	for _, name := range []string{"start-pk", "start-rk", "end-pk", "end-rk", "ip", "policy", "expiry"} {
		if isGivenEmpty(cmd, name) {
			return fmt.Errorf("--%s is empty, which a SAS takes as no limit: leave it out if that is meant", name)
		}
	}
	account, err := client.ParseAccount(o.connection.text())
	if err != nil {
		return err
	}
	if account.Key == nil {
		return errors.New("the connection string has a SAS, but only an AccountKey can sign another")
	}
	if o.connection.text() == developmentConnection {
		defer func() {
			if err == nil {
				notef(cmd, "This is for the development account. Name another with --connection-string or "+connectionVariable+".")
			}
		}()
	}
	if o.Policy == "" {
		o.Permissions, o.expiry = cmp.Or(o.Permissions, "r"), cmp.Or(o.expiry, defaultSASLifetime)
	}
	if o.Start, err = parseMoment("--start", o.start); err != nil {
		return err
	}
	if o.Expiry, err = parseMoment("--expiry", o.expiry); err != nil {
		return err
	}
	token, err := o.Sign(account.Name, account.Key)
	if err != nil {
		return err
	}
	text, err := o.format(cmd, account.WithSAS(token))
	if err != nil {
		return err
	}
	return printLine(cmd, text)
}

func (o *sasOptions) format(cmd *cobra.Command, signed client.Account) (string, error) {
	switch {
	case o.form.grpcEndpoints && o.output != "connection-string":
		return "", errors.New("--grpc-endpoints goes with --output connection-string")
	case o.output == "token":
		return signed.SAS, nil
	case o.output != "url" && o.output != "connection-string":
		return "", fmt.Errorf("--output must be token, url or connection-string, not %q", o.output)
	case signed.TableEndpoint == "":
		return "", errors.New("the connection string needs a TableEndpoint for that output")
	case o.output == "url":
		return signed.SignedURL(o.Table), nil
	case o.form.grpcEndpoints && signed.GrpcEndpoint == "":
		return "", errors.New(`--grpc-endpoints needs a connection string that has them, as from "trestle account keys NAME --grpc-endpoints"`)
	case o.form.grpcEndpoints:
		return signed.ConnectionString(), nil
	case signed.NeedsGrpcEndpoint():
		notef(cmd, "This is for Azure's SDKs. Trestle's Go SDK and commands need the GrpcEndpoint too, which --grpc-endpoints keeps.")
	}
	signed.GrpcEndpoint = ""
	return signed.ConnectionString(), nil
}

// parseMoment returns the zero time for no text.
func parseMoment(flag, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if distance, err := time.ParseDuration(text); err == nil {
		return time.Now().Add(distance), nil
	}
	if withDays := new(human.Duration); withDays.Set(text) == nil {
		return time.Now().Add(time.Duration(*withDays)), nil
	}
	if ticks, ok := entity.ParseTicks(text); ok && ticks >= entity.MinTicks {
		return ticks.Time(), nil
	}
	return time.Time{}, fmt.Errorf("%s must be a date, a time such as 2030-01-01T00:00:00Z, or a duration such as 24h or 7d, not %q", flag, text)
}
