package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"trestle/client"
	"trestle/server/internal/human"
	"trestle/server/internal/restclient"
	"trestle/server/internal/tablecopy"
)

const (
	copyFromVariable = "TRESTLE_COPY_FROM"
	copyToVariable   = "TRESTLE_COPY_TO"
	// copyDiffersCode lets a script tell a comparison that found something from one that failed.
	copyDiffersCode = 2
)

type copyFlags struct {
	from, to    string
	authorities authoritiesFlag
	verifyOnly  bool
	options     tablecopy.Options
}

func newCopyCommand() *cobra.Command {
	f := copyFlags{authorities: authoritiesFlag{keepSystem: true}}
	cmd := &cobra.Command{
		Use:   "copy --from CONNECTION --to CONNECTION",
		Short: "Copy tables between Azure, Azurite and Trestle, in any direction",
		Long: `Copy tables, with their entities and access policies, from one account to another. Each may be on
any service that speaks Azure Table storage's protocol, and its connection string may have a key or a SAS.

Every type and value is kept exactly, but the target gives each entity a new Timestamp and ETag.
If a copy is interrupted, run the same command again to resume it.`,
		Example: `  # Move an account out of Azure and check the result, with the keys kept off the command line.
  export ` + copyFromVariable + `="$AZURE" ` + copyToVariable + `="$TRESTLE"
  trestle copy --verify

  # Bring two tables to the development server.
  trestle copy --from "$AZURE" --to UseDevelopmentStorage=true --table Orders --table Customers

  # Compare, and write nothing.
  trestle copy --from "$AZURE" --to "$TRESTLE" --verify-only`,
		// Cobra's own errors quote what they refuse, which here could be a connection string.
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return errors.New("copy takes only flags: give --from and --to, each with its connection string in quotes")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return misuse(cmd, errors.New(restclient.Redact(err.Error())))
	})
	flags := cmd.Flags()
	flags.StringVar(&f.from, "from", "", "`CONNECTION` string of the source (default $"+copyFromVariable+")")
	flags.StringVar(&f.to, "to", "", "`CONNECTION` string of the target (default $"+copyToVariable+")")
	flags.StringSliceVar(&f.options.Tables, "table", nil, "`NAME` of a table to copy, which may be repeated (default all)")
	flags.BoolVar(&f.options.Overwrite, "overwrite", false, "copy into tables that have entities, and replace those with the same keys")
	flags.BoolVar(&f.options.Verify, "verify", false, "compare both sides after copying")
	flags.BoolVar(&f.verifyOnly, "verify-only", false, "compare both sides, and copy nothing")
	flags.BoolVar(&f.options.Restart, "restart", false, "ignore the progress of an interrupted copy")
	flags.StringVar(&f.options.CheckpointDir, "checkpoints", "", "`DIR` to record progress in (default trestle/copy in your cache directory)")
	flags.IntVar(&f.options.Parallel, "parallel", 16, "have up to `N` writes under way")
	flags.DurationVar(&f.options.RetryTime, "retry-time", 5*time.Minute, "repeat a request for this `DURATION` while a service is busy or out of reach")
	f.authorities.register(flags)
	cmd.MarkFlagsMutuallyExclusive("verify-only", "overwrite")
	cmd.MarkFlagsMutuallyExclusive("verify-only", "restart")
	return cmd
}

func (f *copyFlags) run(cmd *cobra.Command) error {
	if err := f.completeOptions(cmd); err != nil {
		return err
	}
	job, err := tablecopy.New(f.options)
	if err != nil {
		return err
	}
	started := time.Now()
	p := startProgress(cmd, func() string { return copyProgress(job.Progress(), time.Since(started)) })
	differences, err := job.Run(cmd.Context(), p.notice)
	p.stop()
	for _, difference := range differences {
		fmt.Fprintln(cmd.OutOrStdout(), human.Safe(difference.String()))
	}
	if err != nil {
		return err
	}
	done := job.Progress()
	tables := human.Count(done.Tables, "table")
	if f.options.Copy {
		notef(cmd, "Copied %s of %s in %v%s.",
			human.Entities(done.Copied), tables, since(started), copyRetries(done))
	}
	if len(differences) > 0 {
		return exitError{errors.New("the source and the target differ"), copyDiffersCode}
	}
	if f.options.Verify {
		notef(cmd, "Compared %s of %s, and found no difference.", human.Entities(done.Compared), tables)
	}
	return nil
}

func (f *copyFlags) completeOptions(cmd *cobra.Command) (err error) {
	o := &f.options
	o.Copy, o.Verify = !f.verifyOnly, o.Verify || f.verifyOnly
	if cmd.Flags().Changed("table") && len(o.Tables) == 0 {
		return errors.New("--table is empty: name a table, or leave it out to copy all")
	}
	if o.From, err = copyAccount("--from", f.from, copyFromVariable); err != nil {
		return err
	}
	if o.To, err = copyAccount("--to", f.to, copyToVariable); err != nil {
		return err
	}
	if o.TLS, err = f.authorities.config(); err != nil {
		return err
	}
	if o.Copy && o.CheckpointDir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return fmt.Errorf("give --checkpoints, since there is no cache directory: %w", err)
		}
		o.CheckpointDir = filepath.Join(cache, "trestle", "copy")
	}
	return nil
}

func copyAccount(flag, given, variable string) (client.Account, error) {
	text := cmp.Or(given, os.Getenv(variable))
	if text == "" {
		return client.Account{}, fmt.Errorf("give a connection string in %s or %s", flag, variable)
	}
	account, err := client.ParseAccount(text)
	if err != nil {
		return account, fmt.Errorf("%s: %w", flag, err)
	}
	return account, nil
}

func copyProgress(p tablecopy.Progress, elapsed time.Duration) string {
	if p.Compared > 0 {
		return "Compared " + human.Entities(p.Compared) + copyRetries(p)
	}
	return fmt.Sprintf("%d of %s, %s, %.0f a second%s",
		p.TablesCopied, human.Count(p.Tables, "table"), human.Entities(p.Copied), float64(p.Copied)/elapsed.Seconds(), copyRetries(p))
}

func copyRetries(p tablecopy.Progress) string {
	if p.Retries == 0 {
		return ""
	}
	return ", with " + human.Count(p.Retries, "request") + " repeated"
}
