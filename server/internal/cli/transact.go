package cli

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"trestle/client"
	"trestle/server/internal/human"
	"trestle/server/internal/transfer"
)

type transactOptions struct {
	clientFlags
	token, encoding string
	json            bool
}

func newTransactCommand() *cobra.Command {
	o := new(transactOptions)
	cmd := &cobra.Command{
		Use:   "transact FILE",
		Short: "Apply up to 100 operations to any partitions and tables: all of them, or none",
		Long: `Apply up to 100 operations to any partitions and tables: all of them at one moment, or none.
FILE, or - for standard input, has a JSON object for each operation, with these fields:

  op                             insert, replace, merge, insert_or_replace, insert_or_merge, update, delete, check or get
  table, partition_key, row_key  the entity, which no other operation may name
  set                            the properties to write, as in {"Colour":"red","Picked:DateTime":"2026-09-01"}
  add, remove                    for an update: numbers to add, as in {"Count":-5}, and a list of names
  if                             an OData filter that the stored entity must match
  if_match                       an ETag that it must have, or * for any
  if_absent                      true, for a check or an update of an entity that must not exist
  return                         old or new, to print the entity

It prints a line of JSON for each get or return, with null for a missing entity. If there are none, it prints the ETag
of what it wrote. A file of gets alone reads its entities as they all were at one moment.`,
		Example: `  trestle transact - <<'END'
  {"op":"update","table":"Stock","partition_key":"a","row_key":"bolts","add":{"Count":-5},"if":"Count ge 5"}
  {"op":"update","table":"Stock","partition_key":"b","row_key":"bolts","add":{"Count":5}}
END
  trestle transact order.jsonl --token order-1042 --json`,
		Args: oneArgument("FILE"),
		RunE: o.connected(o.run),
	}
	flags := cmd.Flags()
	flags.StringVar(&o.token, "token", "", "`TEXT` with which a repeat within 10 minutes gets the first outcome, and changes nothing")
	flags.BoolVar(&o.json, "json", false, "print the result, or the refusal, as one JSON object")
	flags.StringVar(&o.encoding, "encoding", "", "`NAME` of the file's encoding, if it is not UTF-8 and has no byte-order mark")
	o.register(flags)
	return cmd
}

func (o *transactOptions) run(cmd *cobra.Command, args []string, c *client.Client) error {
	file, err := openInput(cmd, args[0])
	if err != nil {
		return err
	}
	defer file.Close()
	steps, err := transfer.ReadTransaction(file, o.encoding)
	if err != nil {
		return err
	}
	if !cmd.Flags().Changed("token") {
		o.token = rand.Text()
	}
	result, err := o.send(cmd.Context(), c, steps)
	if err != nil {
		return o.explain(cmd, steps, err)
	}
	return o.print(cmd, steps, result)
}

func (o *transactOptions) send(ctx context.Context, c *client.Client, steps []transfer.Step) (result client.Result, err error) {
	operations, keys := make([]client.Operation, len(steps)), make([]client.TableKey, len(steps))
	for i, step := range steps {
		operations[i], keys[i] = step.Operation, step.Operation.Key()
	}
	if slices.ContainsFunc(steps, func(step transfer.Step) bool { return !step.Gets }) {
		return c.TransactWithToken(ctx, o.token, operations...)
	}
	result.Entities, err = c.ReadTransaction(ctx, keys...)
	return result, err
}

type transactionView struct {
	Timestamp time.Time         `json:"timestamp,omitzero"`
	ETag      client.ETag       `json:"etag,omitempty"`
	Entities  []json.RawMessage `json:"entities"`
}

func (o *transactOptions) print(cmd *cobra.Command, steps []transfer.Step, result client.Result) error {
	view := transactionView{result.Timestamp, result.ETag, []json.RawMessage{}}
	for i, e := range result.Entities {
		if !steps[i].Returns {
			continue
		}
		line, err := entityJSON(e)
		if err != nil {
			return err
		}
		view.Entities = append(view.Entities, line)
	}
	if o.json {
		return printJSON(cmd.OutOrStdout(), view)
	}
	if len(view.Entities) == 0 {
		return printLine(cmd, human.Safe(string(result.ETag)))
	}
	out := safeOutput(cmd)
	for _, line := range view.Entities {
		if _, err := fmt.Fprintf(out, "%s\n", line); err != nil {
			return err
		}
	}
	return nil
}

type refusalView struct {
	Code         string  `json:"code"`
	Message      string  `json:"message"`
	Line         int     `json:"line,omitempty"`
	Table        *string `json:"table,omitempty"`
	PartitionKey *string `json:"partition_key,omitempty"`
	RowKey       *string `json:"row_key,omitempty"`
}

// explain speaks of lines in place of operations.
func (o *transactOptions) explain(cmd *cobra.Command, steps []transfer.Step, err error) error {
	if errors.Is(err, client.ErrOutcomeUnknown) {
		return fmt.Errorf("%w; to settle it, run this again within 10 minutes with --token %q", err, o.token)
	}
	refusal, ok := errors.AsType[*client.Error](err)
	if !ok {
		return err
	}
	view := refusalView{Code: refusal.Code, Message: refusal.Message}
	if key := refusal.Key; key != nil {
		view.Line, view.Table, view.PartitionKey, view.RowKey = steps[refusal.Operation].Line, &key.Table, &key.PartitionKey, &key.RowKey
		err = fmt.Errorf("line %d, %v: %s: %s", view.Line, key, refusal.Code, refusal.Message)
	}
	if o.json {
		return errors.Join(err, printJSON(cmd.OutOrStdout(), map[string]refusalView{"error": view}))
	}
	return err
}
