package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"trestle/server/internal/advice"
	"trestle/server/internal/human"
	"trestle/server/internal/operator"
)

// exitUnchecked is for every failure but a difference, so that a script can tell them apart.
const exitUnchecked = 2

var errDifferent = errors.New("replicas differ")

func (o *clusterOptions) newVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check that the replicas of every range hold the same data",
		Long: `Have the replicas of every range, and of the catalog, hash all that they hold at the same point in their log.
The cluster goes on serving. The exit code is 0 if all are identical, 1 if any differ, and 2 if some could not be checked.`,
		Args: func(cmd *cobra.Command, args []string) error { return withVerifyCode(cobra.NoArgs(cmd, args)) },
		RunE: func(cmd *cobra.Command, args []string) error { return withVerifyCode(o.connected(o.verify)(cmd, args)) },
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return withVerifyCode(misuse(cmd, err)) })
	return cmd
}

func withVerifyCode(err error) error {
	if err == nil || errors.Is(err, errDifferent) {
		return err
	}
	return exitError{err, exitUnchecked}
}

func (o *clusterOptions) verify(cmd *cobra.Command, _ []string, c *operator.Client) error {
	view, err := c.Verify(cmd.Context())
	if len(view.Ranges) == 0 {
		return err
	}
	if ids := view.With(operator.Unchecked); len(ids) > 0 {
		err = errors.Join(fmt.Errorf("could not check every replica of range %s", advice.NameRanges(ids)), err)
	}
	if ids := view.With(operator.Different); len(ids) > 0 {
		err = errors.Join(fmt.Errorf("%w in range %s", errDifferent, advice.NameRanges(ids)), err)
	}
	if o.json {
		return errors.Join(err, printJSON(cmd.OutOrStdout(), view))
	}
	return errors.Join(err, printVerification(cmd.OutOrStdout(), view))
}

func printVerification(out io.Writer, v *operator.Verification) error {
	var text strings.Builder
	for _, r := range v.Ranges {
		switch {
		case r.Result == operator.Identical:
			continue
		case r.Result == operator.Different:
			fmt.Fprintf(&text, "Range %s differs at index %d:\n", advice.NameRange(r.ID), r.Index)
		case r.Problem != "":
			fmt.Fprintf(&text, "Range %s was not checked: %s\n", advice.NameRange(r.ID), human.Safe(r.Problem))
		default:
			fmt.Fprintf(&text, "Range %s was not checked on every node:\n", advice.NameRange(r.ID))
		}
		for _, replica := range r.Replicas {
			fmt.Fprintf(&text, "  node %s: %s\n", human.Safe(replica.Label), human.Safe(replica.Checksum+replica.Problem))
		}
	}
	if v.Result == operator.Different {
		text.WriteString(advice.OnDifference)
	}
	if v.Result == operator.Identical {
		fmt.Fprintf(&text, "The replicas are identical, in the catalog and in %s.\n", human.Count(len(v.Ranges)-1, "range"))
	}
	_, err := io.WriteString(out, text.String())
	return err
}
