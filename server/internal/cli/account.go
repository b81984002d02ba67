package cli

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"trestle/proto/clusterpb"
	"trestle/proto/tablepb"
	"trestle/server/internal/human"
	"trestle/server/internal/operator"
)

type accountView struct {
	Name      string `json:"name"`
	Tables    uint32 `json:"tables"`
	RateLimit uint32 `json:"rate_limit"`
	Deleting  bool   `json:"deleting"`
}

// accountOptions has the commands of "trestle account".
type accountOptions struct {
	clusterOptions
	form connectionForm
}

func newAccountCommand() *cobra.Command {
	o := new(accountOptions)
	cmd := &cobra.Command{
		Use:   "account",
		Short: "Manage accounts and their keys",
		Long: `Manage accounts. Each has two keys, its own tables, and perhaps a limit on its rate of requests.
These commands find the cluster, and prove who is calling, as "trestle cluster" does.`,
		Example: `  trestle account create shop --rate-limit 5000
  trestle account keys shop --connection-string
  trestle account rotate shop --key 2`,
	}
	o.register(cmd)
	return group(cmd, o.newCreateCommand(), o.newListCommand(), o.newKeysCommand(), o.newRotateCommand(), o.newLimitCommand(), o.newDeleteCommand(), o.newUndeleteCommand())
}

func (o *accountOptions) newCreateCommand() *cobra.Command {
	var keyFile string
	var rateLimit uint32
	var quiet bool
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Make an account, and print its connection string",
		Long: `Make an account, and print its connection string. NAME is 3 to 24 lower-case letters and digits.
Both keys are random, unless --key-file gives the first.`,
		Args: oneArgument("NAME"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *operator.Client) error {
			if args[0] == tablepb.DevAccount {
				return fmt.Errorf(`%s is the development account, which only "trestle dev" makes: choose another name`, args[0])
			}
			key, err := chooseKey(keyFile)
			if err != nil {
				return err
			}
			account := &clusterpb.Account{Name: args[0], Keys: [][]byte{key, newAccountKey()}, RateLimit: rateLimit}
			if err := c.CreateAccount(cmd.Context(), account); err != nil || quiet {
				return err
			}
			// The account is made, so a failure here must not keep its key from being printed.
			if kept, _ := c.GetDeletedAccount(cmd.Context(), account.Name); kept.GetDeletion() != nil {
				notef(cmd, `An earlier account had this name, and %s. "trestle account undelete %s" gives them to this one.`, describeKept(kept), account.Name)
			}
			return o.printConnection(cmd, c, account, 0)
		}),
	}
	cmd.Flags().StringVar(&keyFile, "key-file", "", "`FILE` with the first key: at least 32 bytes, in base64")
	cmd.Flags().Uint32Var(&rateLimit, "rate-limit", 0, "allow `N` requests a second through all nodes together (default no limit)")
	cmd.Flags().BoolVar(&quiet, "quiet", false, "print nothing, and so no key")
	o.form.register(cmd.Flags())
	return cmd
}

func (o *accountOptions) newListCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the accounts",
		Args:  cobra.NoArgs,
		RunE: o.connected(func(cmd *cobra.Command, _ []string, c *operator.Client) error {
			accounts, err := c.ListAccounts(cmd.Context())
			if err != nil {
				return err
			}
			views, rows := []accountView{}, [][]any{{"ACCOUNT", "TABLES", "RATE LIMIT", "STATE"}}
			for _, a := range accounts {
				limit, state := "", "active"
				if a.RateLimit > 0 {
					limit = perSecond(float64(a.RateLimit))
				}
				if a.Deleting {
					state = "deleting"
				}
				views, rows = append(views, accountView{a.Name, a.Tables, a.RateLimit, a.Deleting}), append(rows, []any{a.Name, a.Tables, limit, state})
			}
			return summaryForm{o.json}.print(cmd, rows, views)
		}),
	}
}

func (o *accountOptions) newLimitCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "limit NAME RATE",
		Short: "Limit an account's requests a second, or with 0 remove the limit",
		Long: `Allow an account RATE requests a second through all nodes together, or with 0 any number.
A batch is one request. Those over the limit get 503 ServerBusy, which Azure's SDKs retry.`,
		Example: "  trestle account limit shop 5000",
		Args:    cobra.ExactArgs(2),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *operator.Client) error {
			rate, err := strconv.ParseUint(args[1], 10, 31)
			if err != nil {
				return fmt.Errorf("RATE must be a whole number of requests a second, or 0 for no limit, not %q", args[1])
			}
			if err := c.LimitRate(cmd.Context(), args[0], uint32(rate)); err != nil {
				return err
			}
			result := map[string]any{"name": args[0], "rate_limit": rate}
			if rate == 0 {
				return o.printf(cmd, result, "Account %s has no limit.", args[0])
			}
			return o.printf(cmd, result, "Account %s may make %s a second.", args[0], human.Count(rate, "request"))
		}),
	}
}
