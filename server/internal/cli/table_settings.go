package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"trestle/client"
	"trestle/router"
	"trestle/server/internal/human"
)

type descriptionView struct {
	Name               string      `json:"name"`
	ExtendedTypes      bool        `json:"extended_types"`
	IgnorePropertyCase bool        `json:"ignore_property_case"`
	Slots              int         `json:"slots,omitempty"`
	TTLSeconds         float64     `json:"ttl_seconds,omitempty"`
	ExpireBy           string      `json:"expire_by,omitempty"`
	Indexes            []indexView `json:"indexes"`
}

func (o *tableOptions) newShowCommand() *cobra.Command {
	var output summaryForm
	cmd := &cobra.Command{
		Use:     "show TABLE",
		Short:   "Show a table's options, expiry and indexes",
		Example: "  trestle table show Orders",
		Args:    oneArgument("TABLE"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *client.Client) error {
			d, err := c.Table(args[0]).Describe(cmd.Context())
			if err != nil {
				return err
			}
			answers := map[bool]string{true: "yes", false: "no"}
			var slots any = d.Slots
			if d.Slots == 0 {
				slots = "unknown: the node is too old to say"
			}
			rows := [][]any{
				{"Name", d.Name}, {"Extended types", answers[d.ExtendedTypes]}, {"Ignore property case", answers[d.IgnorePropertyCase]},
				{"Slots", slots}, {"Entities expire", describeExpiry(d.Expiry)},
			}
			for _, index := range d.Indexes {
				rows = append(rows, []any{"Index on " + index.Property, indexState(index)})
			}
			return output.print(cmd, rows, descriptionView{
				d.Name, d.ExtendedTypes, d.IgnorePropertyCase, d.Slots, d.Expiry.TimeToLive.Seconds(), d.Expiry.Property, viewIndexes(d.Indexes),
			})
		}),
	}
	output.register(cmd.Flags())
	return cmd
}

// describeExpiry says when entities expire.
func describeExpiry(rule client.Expiry) string {
	switch lifetime := rule.TimeToLive.String(); {
	case rule.Property != "":
		return "at the time in " + human.Safe(rule.Property)
	case rule.TimeToLive == 0:
		return "never"
	case rule.TimeToLive%time.Hour == 0:
		return strings.TrimSuffix(lifetime, "0m0s") + " after their last write"
	default:
		return lifetime + " after their last write"
	}
}

type setOptions struct {
	*clientFlags
	rule  client.Expiry
	never bool
}

func (o *tableOptions) newSetCommand() *cobra.Command {
	s := setOptions{clientFlags: &o.clientFlags}
	cmd := &cobra.Command{
		Use:   "set TABLE (--ttl DURATION | --expire-by PROPERTY | --no-expiry)",
		Short: "Say when a table's entities expire",
		Long: `Say when a table's entities expire. A rule replaces any other, and applies at once to the entities that are there already,
so this first names the old rule, says how many the new one would expire, and asks. What has expired never comes back.`,
		Example: `  trestle table set Sessions --ttl 720h
  trestle table set Offers --expire-by ValidUntil
  trestle table set Offers --no-expiry`,
		Args: oneArgument("TABLE"),
		RunE: o.connected(s.run),
	}
	flags := cmd.Flags()
	flags.DurationVar(&s.rule.TimeToLive, "ttl", 0, "expire an entity this `DURATION` after its last write, such as 90m or 720h")
	flags.StringVar(&s.rule.Property, "expire-by", "", "expire an entity at the time in this `PROPERTY`, and never if it has none")
	flags.BoolVar(&s.never, "no-expiry", false, "expire no more entities")
	cmd.MarkFlagsMutuallyExclusive("ttl", "expire-by", "no-expiry")
	return withYes("set it without asking", cmd)
}

func (s *setOptions) run(cmd *cobra.Command, args []string, c *client.Client) error {
	table := c.Table(args[0])
	switch ttl := s.rule.TimeToLive; {
	case cmd.Flags().Changed("ttl") && (ttl < router.MinLifetime || ttl > router.MaxLifetime):
		return fmt.Errorf("--ttl must be from 1 second to 100 years, not %v; to stop expiry, give --no-expiry", ttl)
	case s.rule == client.Expiry{} && !s.never:
		return errors.New("give --ttl DURATION, --expire-by PROPERTY or --no-expiry")
	}
	current, err := table.Describe(cmd.Context())
	if err != nil {
		return err
	}
	if old := current.Expiry; old != (client.Expiry{}) && old != s.rule {
		notef(cmd, "This replaces the rule that entities expire %s.", describeExpiry(old))
	}
	if !s.never {
		if err := s.warn(cmd, table); err != nil {
			return err
		}
	}
	if err := table.SetExpiry(cmd.Context(), s.rule); err != nil {
		return err
	}
	notef(cmd, "Entities of %s expire %s.", args[0], describeExpiry(s.rule))
	return nil
}

func (s *setOptions) warn(cmd *cobra.Command, table *client.Table) error {
	p := startProgress(cmd, func() string { return "Counting the entities that would expire" })
	expiring, err := table.CountExpiring(cmd.Context(), s.rule)
	if p.stop(); err != nil {
		return err
	}
	notef(cmd, "This would expire %s now.", human.Entities(expiring))
	return s.confirmOn(cmd, "Have the entities of %s expire %s", table.Name(), describeExpiry(s.rule))
}
