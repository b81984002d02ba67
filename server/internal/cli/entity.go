package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"trestle/client"
	"trestle/server/internal/human"
	"trestle/server/internal/transfer"
)

// entityOptions has the commands of "trestle entity".
type entityOptions struct{ clientFlags }

func newEntityCommand() *cobra.Command {
	o := new(entityOptions)
	cmd := &cobra.Command{
		Use:   "entity",
		Short: "Read, write and delete entities by their keys, and list their versions",
		Example: `  trestle entity put Stock fruit apple Colour=red Count:Int32=12
  trestle entity get Stock fruit apple
  trestle entity update Stock fruit apple --add Count=-5 --if "Count ge 5"
  trestle entity delete Stock fruit apple`,
	}
	o.register(cmd.PersistentFlags())
	return group(cmd, o.newGetCommand(), o.newGetManyCommand(), o.newPutCommand(), o.newUpdateCommand(), o.newDeleteCommand(), o.newHistoryCommand())
}

func (o *entityOptions) newGetCommand() *cobra.Command {
	var properties []string
	var asOf moment
	cmd := &cobra.Command{
		Use:   "get TABLE PARTITION-KEY ROW-KEY",
		Short: "Print an entity as JSON, with its ETag",
		Example: `  trestle entity get Stock fruit apple
  trestle entity get Stock fruit apple --select Count | jq .Count
  trestle entity get Stock fruit apple --as-of 90m`,
		Args: arguments("TABLE", "PARTITION-KEY", "ROW-KEY"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *client.Client) error {
			table := c.Table(args[0])
			at, err := asOf.resolve(cmd.Context(), table)
			if err != nil {
				return err
			}
			e, err := table.GetAsOf(cmd.Context(), at, args[1], args[2], trimAll(properties)...)
			if err != nil {
				return err
			}
			return printEntity(cmd, &e)
		}),
	}
	cmd.Flags().StringSliceVar(&properties, "select", nil, "print only the properties with these `NAMES`, and the keys")
	cmd.Flags().Var(&asOf, "as-of", asOfUsage)
	return cmd
}

func printEntity(cmd *cobra.Command, e *client.Entity) error {
	line, err := entityJSON(e)
	if err != nil {
		return err
	}
	return printJSON(cmd.OutOrStdout(), line)
}

// entityJSON gives null for nil.
func entityJSON(e *client.Entity) (json.RawMessage, error) {
	if e == nil {
		return json.RawMessage("null"), nil
	}
	return transfer.AppendJSON(nil, *e)
}

type putOptions struct {
	file, ifMatch  string
	replace, merge bool
	writeFlags
}

func (o *entityOptions) newPutCommand() *cobra.Command {
	var p putOptions
	cmd := &cobra.Command{
		Use:   "put TABLE (PARTITION-KEY ROW-KEY [NAME[:TYPE]=VALUE]... | --file FILE)",
		Short: "Store an entity, and print its ETag",
		Long: `Store an entity, and print its ETag. One that exists is left alone, unless --replace or --merge is given.
A value is a String unless its type is given: ` + transfer.TypeNames() + `.`,
		Example: `  trestle entity put Stock fruit apple Colour=red Count:Int32=12 Picked:DateTime=2026-09-01
  trestle entity put Stock fruit apple Count:Int32=11 --merge --if-match "$etag"
  trestle entity get Stock fruit apple | jq '.RowKey = "pear"' | trestle entity put Stock --file -`,
		Args: func(cmd *cobra.Command, args []string) error {
			if p.file != "" && len(args) != 1 || p.file == "" && len(args) < 3 {
				return misuse(cmd, errors.New("give TABLE, and either PARTITION-KEY ROW-KEY or --file"))
			}
			return nil
		},
		RunE: o.connected(p.run),
	}
	flags := cmd.Flags()
	flags.StringVar(&p.file, "file", "", "`FILE` with the entity as JSON, or - for standard input")
	flags.BoolVar(&p.replace, "replace", false, "if the entity exists, give it these properties and no others")
	flags.BoolVar(&p.merge, "merge", false, "if the entity exists, set these properties and keep its others")
	flags.StringVar(&p.ifMatch, "if-match", "", "replace or merge only an entity that has this `ETAG`, or * for any")
	p.register(cmd)
	cmd.MarkFlagsMutuallyExclusive("replace", "merge")
	return cmd
}

func (p *putOptions) run(cmd *cobra.Command, args []string, c *client.Client) error {
	e, err := p.entity(cmd, args)
	if err != nil {
		return err
	}
	// An empty --if-match goes to the server, which refuses it.
	operation, conditional := client.Insert(e), cmd.Flags().Changed("if-match")
	switch {
	case p.replace && conditional:
		operation = client.Replace(e, client.ETag(p.ifMatch))
	case p.merge && conditional:
		operation = client.Merge(e, client.ETag(p.ifMatch))
	case p.replace:
		operation = client.InsertOrReplace(e)
	case p.merge:
		operation = client.InsertOrMerge(e)
	case conditional:
		return errors.New("--if-match goes with --replace or --merge")
	}
	err = p.apply(cmd, c.Table(args[0]), operation, true)
	if errors.Is(err, client.ErrEntityExists) {
		return errors.New("the entity exists, and was left as it is: give --replace or --merge to change it")
	}
	return err
}

func (p *putOptions) entity(cmd *cobra.Command, args []string) (client.Entity, error) {
	if p.file != "" {
		return readEntity(cmd, p.file)
	}
	e := client.Entity{PartitionKey: args[1], RowKey: args[2]}
	for _, argument := range args[3:] {
		property, err := parseProperty(argument)
		if err != nil {
			return e, err
		}
		e.Properties = append(e.Properties, property)
	}
	return e, nil
}

func parseProperty(argument string) (client.Property, error) {
	left, text, hasValue := strings.Cut(argument, "=")
	if !hasValue {
		return client.Property{}, fmt.Errorf("%.80q is not NAME=VALUE or NAME:TYPE=VALUE", argument)
	}
	name, typeName, typed := strings.Cut(left, ":")
	p := client.Property{Name: name, Value: text}
	if !typed {
		return p, nil
	}
	typ, err := transfer.ParseType(typeName)
	if err == nil {
		p.Value, err = transfer.ParseValue(typ, text)
	}
	if err != nil {
		return p, fmt.Errorf("the property %q: %w", name, err)
	}
	return p, nil
}

func readEntity(cmd *cobra.Command, path string) (only client.Entity, err error) {
	file, err := openInput(cmd, path)
	if err != nil {
		return only, err
	}
	defer file.Close()
	source := transfer.NewImport(file, transfer.Options{Format: transfer.JSON})
	defer source.Close()
	report, err := source.Check(cmd.Context(), func(fault *transfer.RowError) error { return fault })
	if err != nil {
		return only, err
	}
	if report.Entities != 1 {
		return only, fmt.Errorf(`--file must hold one entity, not %d; "trestle import" takes many`, report.Entities)
	}
	printNotes(cmd, report)
	err = source.Entities(cmd.Context(), func(e client.Entity, _ int) error {
		only = e
		return nil
	})
	return only, err
}

func (o *entityOptions) newDeleteCommand() *cobra.Command {
	var ifMatch string
	var write writeFlags
	cmd := &cobra.Command{
		Use:   "delete TABLE PARTITION-KEY ROW-KEY",
		Short: "Delete an entity, after asking",
		Example: `  trestle entity delete Stock fruit apple
  trestle entity delete Stock fruit apple --if-match "$etag" --yes`,
		Args: arguments("TABLE", "PARTITION-KEY", "ROW-KEY"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *client.Client) error {
			if err := o.confirmOn(cmd, "Delete the entity (%q, %q) of %s", args[1], args[2], human.Safe(args[0])); err != nil {
				return err
			}
			return write.apply(cmd, c.Table(args[0]), client.Delete(args[1], args[2], client.ETag(ifMatch)), false)
		}),
	}
	cmd.Flags().StringVar(&ifMatch, "if-match", string(client.AnyETag), "delete it only if it has this `ETAG`")
	write.register(cmd)
	return withYes("delete without asking", cmd)
}
