package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"trestle/client"
	"trestle/server/internal/human"
	"trestle/server/internal/transfer"
)

// writeFlags are those that every write of one entity takes.
type writeFlags struct {
	conditions []string
	returns    string
}

func (w *writeFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&w.conditions, "if", nil, "do it only if the stored entity matches this OData `FILTER`")
	cmd.Flags().StringVar(&w.returns, "return", "", "print only the entity, as JSON, in this `VERSION`: old or new")
}

func (w *writeFlags) apply(cmd *cobra.Command, table *client.Table, operation client.Operation, printsETag bool) error {
	for _, condition := range w.conditions {
		operation = operation.If(condition)
	}
	switch {
	case strings.EqualFold(w.returns, "old"):
		operation = operation.ReturnOld()
	case strings.EqualFold(w.returns, "new"):
		operation = operation.ReturnNew()
	case cmd.Flags().Changed("return"):
		return misuse(cmd, fmt.Errorf("--return must be old or new, not %.80q", w.returns))
	}
	switch result, err := table.Apply(cmd.Context(), operation); {
	case err != nil:
		return err
	case len(result.Entities) > 0:
		return printEntity(cmd, result.Entities[0])
	case printsETag:
		return printLine(cmd, human.Safe(string(result.ETag)))
	default:
		return nil
	}
}

type updateOptions struct {
	set, add, remove []string
	ifMatch          string
	writeFlags
}

func (o *entityOptions) newUpdateCommand() *cobra.Command {
	var u updateOptions
	cmd := &cobra.Command{
		Use:   "update TABLE PARTITION-KEY ROW-KEY",
		Short: "Set, add to and remove an entity's properties at one moment, and print its ETag",
		Long: `Set, add to and remove an entity's properties at one moment, and print its ETag. A missing entity is made, unless
--if-match is given or --if rules that out.

A value to set is a String unless its type is given: ` + transfer.TypeNames() + `.
A number to add is an Int64 if it is whole, and otherwise a Double, unless its type is given. The property keeps the type
that it has. One that is missing counts as zero, and takes the number's.`,
		Example: `  trestle entity update Pages site home --add Hits=1 --return new
  trestle entity update Stock fruit apple --add Count=-5 --set Buyer=acme --remove Offer --if "Count ge 5"`,
		Args: arguments("TABLE", "PARTITION-KEY", "ROW-KEY"),
		RunE: o.connected(u.run),
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&u.set, "set", nil, "set a property, given as `NAME[:TYPE]=VALUE`")
	flags.StringArrayVar(&u.add, "add", nil, "add to a number, given as `NAME[:TYPE]=VALUE`")
	flags.StringSliceVar(&u.remove, "remove", nil, "remove the properties with these `NAMES`")
	flags.StringVar(&u.ifMatch, "if-match", "", "update only an entity that has this `ETAG`, or * for any")
	u.register(cmd)
	return cmd
}

func (u *updateOptions) run(cmd *cobra.Command, args []string, c *client.Client) error {
	removed := trimAll(u.remove)
	if len(u.set)+len(u.add)+len(removed) == 0 {
		return misuse(cmd, errors.New("give --set, --add or --remove"))
	}
	operation := client.Patch(args[1], args[2]).Remove(removed...)
	for _, argument := range u.set {
		p, err := parseProperty(argument)
		if err != nil {
			return err
		}
		operation = operation.Set(p.Name, p.Value)
	}
	for _, argument := range u.add {
		p, err := parseProperty(withNumberType(argument))
		if err != nil {
			return err
		}
		operation = operation.Add(p.Name, p.Value)
	}
	if cmd.Flags().Changed("if-match") {
		operation = operation.IfMatch(client.ETag(u.ifMatch))
	}
	return u.apply(cmd, c.Table(args[0]), operation, true)
}

// withNumberType gives NAME=VALUE a type. A whole number that is too large stays an Int64, to be refused and not rounded.
func withNumberType(argument string) string {
	name, text, hasValue := strings.Cut(argument, "=")
	if !hasValue || strings.Contains(name, ":") {
		return argument
	}
	if _, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64); errors.Is(err, strconv.ErrSyntax) {
		return name + ":Double=" + text
	}
	return name + ":Int64=" + text
}
