package cli

import (
	"time"

	"github.com/spf13/cobra"

	"trestle/client"
	"trestle/server/internal/human"
)

// consumerOptions has the commands of "trestle consumer".
type consumerOptions struct{ clientFlags }

type consumerView struct {
	Name       string    `json:"name"`
	Cursor     string    `json:"cursor"`
	Time       time.Time `json:"time"`
	LagSeconds float64   `json:"lag_seconds"`
}

func newConsumerCommand() *cobra.Command {
	o := new(consumerOptions)
	cmd := &cobra.Command{
		Use:   "consumer",
		Short: "List and delete the named readers of a table's change feed",
		Example: `  trestle consumer list Orders
  trestle consumer delete Orders audit`,
	}
	o.register(cmd.PersistentFlags())
	return group(cmd, o.newListCommand(), o.newDeleteCommand())
}

func (o *consumerOptions) newListCommand() *cobra.Command {
	var output summaryForm
	cmd := &cobra.Command{
		Use:     "list TABLE",
		Short:   "List a table's consumers, and how far behind each is",
		Example: "  trestle consumer list Orders",
		Args:    oneArgument("TABLE"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *client.Client) error {
			consumers, err := c.Table(args[0]).Consumers(cmd.Context())
			if err != nil {
				return err
			}
			rows, views := [][]any{{"NAME", "READ UP TO", "LAG"}}, make([]consumerView, len(consumers))
			for i, consumer := range consumers {
				rows = append(rows, []any{consumer.Name, consumer.Time.Format(time.RFC3339), consumer.Lag.Round(time.Second)})
				views[i] = consumerView{consumer.Name, consumer.Cursor, consumer.Time, consumer.Lag.Seconds()}
			}
			return output.print(cmd, rows, views)
		}),
	}
	output.register(cmd.Flags())
	return cmd
}

func (o *consumerOptions) newDeleteCommand() *cobra.Command {
	return withYes("delete without asking", &cobra.Command{
		Use:     "delete TABLE NAME",
		Short:   "Forget a consumer's cursor, after asking",
		Long:    "Forget a consumer's cursor, after asking. Stop its program first, or that saves the cursor again.",
		Example: "  trestle consumer delete Orders audit --yes",
		Args:    arguments("TABLE", "NAME"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *client.Client) error {
			if err := o.confirmOn(cmd, "Delete the consumer %q of %s", args[1], human.Safe(args[0])); err != nil {
				return err
			}
			if err := c.Table(args[0]).DeleteConsumer(cmd.Context(), args[1]); err != nil {
				return err
			}
			notef(cmd, "Deleted the consumer %s.", args[1])
			return nil
		}),
	})
}
