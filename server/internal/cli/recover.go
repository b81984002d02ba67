package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/spf13/cobra"

	"trestle/server/internal/human"
	"trestle/server/internal/survivors"
)

type recoverOptions struct {
	from        []string
	to, keyFile string
}

func newRecoverCommand() *cobra.Command {
	o := new(recoverOptions)
	cmd := &cobra.Command{
		Use:   "recover --data DIR [--data DIR ...] --to NEWDIR",
		Short: "Make a new cluster from the survivors of one that has lost a majority",
		Long: `Make a new cluster from the data directories of the survivors of one that has lost a majority for good.
It also saves what it can from directories that are damaged. If the lost nodes can be brought back, do that instead: it loses nothing.

Stop every survivor, and name them all. They are only read. The command says what may be lost, asks,
and then writes a cluster of one node into NEWDIR. It has a new id, so none of the old nodes can join it.`,
		Example: `  trestle recover --data /var/lib/trestle --data /mnt/db2/trestle --to /var/lib/trestle-recovered`,
		Args:    cobra.NoArgs,
		PreRunE: func(cmd *cobra.Command, _ []string) error { return setFromVariable(cmd.Flags(), keyFileFlag) },
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&o.from, "data", nil, "a survivor's data `DIR`; give it once for each (required)")
	flags.StringVar(&o.to, "to", "", "`NEWDIR` for the new node, which must be empty or missing (required)")
	addKeyFileFlag(flags, &o.keyFile)
	return withYes("go ahead without asking", cmd)
}

func (o *recoverOptions) run(cmd *cobra.Command) error {
	if len(o.from) == 0 || slices.Contains(o.from, "") || o.to == "" {
		return errors.New("name each survivor's data directory with --data, and a new one with --to")
	}
	logger := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	recovery, err := survivors.PlanRecovery(cmd.Context(), o.from, o.to, o.keyFile, logger)
	if err != nil {
		return err
	}
	defer recovery.Close()
	out := cmd.OutOrStdout()
	recovery.Report(out)
	if err := confirm(cmd, "Write the new cluster to %s?", human.Safe(o.to)); err != nil {
		return err
	}
	node, cluster, err := recovery.Run(cmd.Context())
	if err != nil {
		return fmt.Errorf("no cluster was made, and the survivors are as they were: %w", err)
	}
	_, err = fmt.Fprintf(out, `Made cluster %s, of the one node %s, in %s. It has one copy of the data. Next:
  1. Run "trestle serve" on that directory. Accounts and their keys are as before.
  2. Start more nodes on empty directories, with --join naming it. Keep the old nodes stopped.
  3. Run "trestle cluster replicas 3".
`, cluster, node, human.Safe(o.to))
	return err
}
