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
	Name               string       `json:"name"`
	ExtendedTypes      bool         `json:"extended_types"`
	IgnorePropertyCase bool         `json:"ignore_property_case"`
	Slots              int          `json:"slots,omitempty"`
	TTLSeconds         float64      `json:"ttl_seconds,omitempty"`
	ExpireBy           string       `json:"expire_by,omitempty"`
	History            *historyView `json:"history,omitempty"`
	Protected          bool         `json:"protected"`
	Indexes            []indexView  `json:"indexes"`
}

type historyView struct {
	Seconds  float64   `json:"seconds"`
	Earliest time.Time `json:"earliest,omitzero"`
	Bytes    int64     `json:"bytes"`
}

func (o *tableOptions) newShowCommand() *cobra.Command {
	var output summaryForm
	cmd := &cobra.Command{
		Use:     "show TABLE",
		Short:   "Show a table's options, expiry, history and indexes",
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
				{"Slots", slots}, {"Entities expire", describeExpiry(d.Expiry)}, {"Protected", answers[d.Protected]},
			}
			var history *historyView
			if h := d.History; h.Length == 0 {
				rows = append(rows, []any{"History", "none"})
			} else {
				history = &historyView{h.Length.Seconds(), h.Earliest, h.Bytes}
				rows = append(rows, []any{"History", human.Duration(h.Length)}, []any{"History size", human.Size(h.Bytes)}, []any{"Earliest moment", describeMoment(h.Earliest)})
			}
			for _, index := range d.Indexes {
				rows = append(rows, []any{"Index on " + index.Property, indexState(index)})
			}
			return output.print(cmd, rows, descriptionView{
				d.Name, d.ExtendedTypes, d.IgnorePropertyCase, d.Slots, d.Expiry.TimeToLive.Seconds(), d.Expiry.Property, history, d.Protected, viewIndexes(d.Indexes),
			})
		}),
	}
	output.register(cmd.Flags())
	return cmd
}

// describeMoment keeps every digit, so that --as-of takes what it returns.
func describeMoment(earliest time.Time) string {
	if earliest.IsZero() {
		return "none yet"
	}
	return earliest.UTC().Format(time.RFC3339Nano)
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
	rule    client.Expiry
	history time.Duration

	never, noHistory, protect, noProtect bool
}

func (o *tableOptions) newSetCommand() *cobra.Command {
	s := setOptions{clientFlags: &o.clientFlags}
	cmd := &cobra.Command{
		Use:   "set TABLE [--ttl DURATION | --expire-by PROPERTY | --no-expiry] [--history DURATION | --no-history] [--protect | --no-protect]",
		Short: "Set a table's expiry, history or protection",
		Long: `Set when a table's entities expire, how long it keeps their old versions, and whether it can be deleted.

A rule of expiry replaces any other, and applies at once to the entities that are there already,
so this first names the old rule, says how many the new one would expire, and asks. What has expired never comes back.
A history that is shortened or ended loses its older versions for good.`,
		Example: `  trestle table set Sessions --ttl 720h
  trestle table set Offers --expire-by ValidUntil
  trestle table set Offers --no-expiry
  trestle table set Orders --history 7d --protect`,
		Args: oneArgument("TABLE"),
		RunE: o.connected(s.run),
	}
	flags := cmd.Flags()
	flags.DurationVar(&s.rule.TimeToLive, "ttl", 0, "expire an entity this `DURATION` after its last write, such as 90m or 720h")
	flags.StringVar(&s.rule.Property, "expire-by", "", "expire an entity at the time in this `PROPERTY`, and never if it has none")
	flags.BoolVar(&s.never, "no-expiry", false, "expire no more entities")
	flags.Var((*human.Duration)(&s.history), "history", "keep old versions for this `DURATION`, such as 36h or 7d, and at most 35d")
	flags.BoolVar(&s.noHistory, "no-history", false, "delete the old versions, and keep no more")
	flags.BoolVar(&s.protect, "protect", false, "refuse to delete or truncate the table, or to delete its account")
	flags.BoolVar(&s.noProtect, "no-protect", false, "allow those again")
	cmd.MarkFlagsMutuallyExclusive("ttl", "expire-by", "no-expiry")
	cmd.MarkFlagsMutuallyExclusive("history", "no-history")
	cmd.MarkFlagsMutuallyExclusive("protect", "no-protect")
	return withYes("set it without asking", cmd)
}

// run changes nothing until it has asked all that it must.
func (s *setOptions) run(cmd *cobra.Command, args []string, c *client.Client) error {
	table, changed := c.Table(args[0]), cmd.Flags().Changed
	setsExpiry, setsHistory, setsProtection := s.rule != client.Expiry{} || s.never, changed("history") || s.noHistory, changed("protect") || s.noProtect
	switch ttl := s.rule.TimeToLive; {
	case changed("ttl") && (ttl < router.MinLifetime || ttl > router.MaxLifetime):
		return fmt.Errorf("--ttl must be from 1 second to 100 years, not %v; to stop expiry, give --no-expiry", ttl)
	case changed("history") && (s.history < router.MinHistory || s.history > router.MaxHistory):
		return fmt.Errorf("--history must be from 1 second to 35 days, not %v; to keep none, give --no-history", human.Duration(s.history))
	case !setsExpiry && !setsHistory && !setsProtection:
		return errors.New("give --ttl DURATION, --expire-by PROPERTY or --no-expiry, or --history DURATION, --no-history, --protect or --no-protect")
	}
	current, err := table.Describe(cmd.Context())
	if err == nil && setsExpiry {
		err = s.askExpiry(cmd, table, current)
	}
	if err == nil && setsHistory {
		err = s.setHistory(cmd, table)
	}
	if err == nil && setsProtection {
		err = s.setProtection(cmd, table)
	}
	if err == nil && setsExpiry {
		if err = table.SetExpiry(cmd.Context(), s.rule); err == nil {
			notef(cmd, "Entities of %s expire %s.", args[0], describeExpiry(s.rule))
		}
	}
	return err
}

func (s *setOptions) setHistory(cmd *cobra.Command, table *client.Table) error {
	if err := table.SetHistory(cmd.Context(), s.history); err != nil {
		return err
	}
	if s.history == 0 {
		notef(cmd, "The table %s keeps no history.", table.Name())
	} else {
		notef(cmd, "The table %s keeps %v of history.", table.Name(), human.Duration(s.history))
	}
	return nil
}

func (s *setOptions) setProtection(cmd *cobra.Command, table *client.Table) error {
	if err := table.SetProtection(cmd.Context(), s.protect); err != nil {
		return err
	}
	if s.protect {
		notef(cmd, "The table %s is protected from deletion and truncation.", table.Name())
	} else {
		notef(cmd, "The table %s is not protected.", table.Name())
	}
	return nil
}

func (s *setOptions) askExpiry(cmd *cobra.Command, table *client.Table, current client.Description) error {
	if old := current.Expiry; old != (client.Expiry{}) && old != s.rule {
		notef(cmd, "This replaces the rule that entities expire %s.", describeExpiry(old))
	}
	if s.never {
		return nil
	}
	p := startProgress(cmd, func() string { return "Counting the entities that would expire" })
	expiring, err := table.CountExpiring(cmd.Context(), s.rule)
	if p.stop(); err != nil {
		return err
	}
	notef(cmd, "This would expire %s now.", human.Entities(expiring))
	return s.confirmOn(cmd, "Have the entities of %s expire %s", table.Name(), describeExpiry(s.rule))
}
