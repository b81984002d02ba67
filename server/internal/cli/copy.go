package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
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
	json        bool
	renames     []string
	follows     bool
	follow      tablecopy.Follow
	finish      finishSignal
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
If a copy is interrupted, run the same command again to resume it.

To move in from a service that is in use, run it with --follow. Once it has caught up, stop the source's
writers and tell it to finish. Its last pass reads only keys and Timestamps, and leaves the target exact.`,
		Example: `  # Move an account out of Azure and check the result, with the keys kept off the command line.
  export ` + copyFromVariable + `="$AZURE" ` + copyToVariable + `="$TRESTLE"
  trestle copy --verify

  # Bring two tables to the development server.
  trestle copy --from "$AZURE" --to UseDevelopmentStorage=true --table Orders --table Customers

  # Keep up with a source that is in use, until the file "done" is created.
  trestle copy --follow --finish-file done --yes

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
	flags.StringSliceVar(&f.renames, "rename", nil, "give a table another name in the target, as `OLD=NEW`, which may be repeated")
	flags.BoolVar(&f.options.Mirror, "mirror", false, "as --overwrite, and also delete the entities that the source lacks, after asking")
	flags.BoolVar(&f.follows, "follow", false, "as --mirror, and go on bringing over changes until told to finish")
	flags.StringVar(&f.finish.file, "finish-file", "", "with --follow, finish once this `FILE` exists")
	flags.DurationVar(&f.follow.Interval, "interval", time.Second, "with --follow, the `DURATION` between two looks for changes")
	flags.DurationVar(&f.follow.Overlap, "overlap", 30*time.Second, "with --follow, the `DURATION` by which each look overlaps the last")
	flags.BoolVar(&f.json, "json", false, "print every difference that a mirror or a comparison finds, as JSON Lines")
	flags.BoolVar(&f.options.NoSettings, "no-settings", false, "leave out options, indexes and expiry, which are copied between two Trestles")
	flags.BoolVar(&f.options.Verify, "verify", false, "compare both sides after copying")
	flags.BoolVar(&f.verifyOnly, "verify-only", false, "compare both sides, and copy nothing")
	flags.BoolVar(&f.options.Restart, "restart", false, "ignore the progress of an interrupted copy")
	flags.StringVar(&f.options.CheckpointDir, "checkpoints", "", "`DIR` to record progress in (default trestle/copy in your cache directory)")
	flags.IntVar(&f.options.Parallel, "parallel", 16, "have up to `N` writes under way")
	flags.DurationVar(&f.options.RetryTime, "retry-time", 5*time.Minute, "repeat a request for this `DURATION` while a service is busy or out of reach")
	f.authorities.register(flags)
	for _, writes := range []string{"overwrite", "restart", "mirror", "follow"} {
		cmd.MarkFlagsMutuallyExclusive("verify-only", writes)
	}
	return withYes("let --mirror and --follow delete without asking", cmd)
}

func (f *copyFlags) run(cmd *cobra.Command) error {
	if err := f.completeOptions(cmd); err != nil {
		return err
	}
	var shown atomic.Pointer[progress]
	var show func()
	notice := func(text string) { shown.Load().notice(text) }
	f.options.Confirm = func(question string) error {
		shown.Load().stop()
		if err := confirm(cmd, "%s", human.Safe(question)); err != nil {
			return err
		}
		if show(); f.follows {
			go f.finish.listen(notice)
		}
		return nil
	}
	job, err := tablecopy.New(f.options)
	if err != nil {
		return err
	}
	started := time.Now()
	show = func() {
		shown.Store(startProgress(cmd, func() string { return f.progress(job.Progress(), time.Since(started)) }))
	}
	show()
	differences, err := job.Run(cmd.Context(), notice)
	shown.Load().stop()
	for i := 0; i < len(differences) && !f.json; i++ {
		fmt.Fprintln(cmd.OutOrStdout(), human.Safe(differences[i].String()))
	}
	if errors.Is(err, tablecopy.ErrSourceMoved) {
		return exitError{err, copyDiffersCode}
	} else if err != nil {
		return err
	}
	return f.summarize(cmd, job.Progress(), started)
}

func (f *copyFlags) summarize(cmd *cobra.Command, done tablecopy.Progress, started time.Time) error {
	tables := human.Count(done.Tables, "table")
	if f.options.Mirror {
		notef(cmd, "Mirrored %s in %v%s: %v.", tables, since(started), copyRetries(done), done.Changes)
	} else if f.options.Copy {
		notef(cmd, "Copied %s of %s in %v%s.",
			human.Entities(done.Copied), tables, since(started), copyRetries(done))
	}
	if done.Differences > 0 {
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
	if err := f.completeMirror(cmd); err != nil {
		return err
	}
	if o.Renames, err = parseRenames(f.renames); err != nil {
		return err
	}
	if f.json {
		if o.Report = cmd.OutOrStdout(); !o.Verify && !o.Mirror {
			return errors.New("--json prints differences, so it needs --verify, --verify-only, --mirror or --follow")
		}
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
	if (o.Copy || f.json) && o.CheckpointDir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return fmt.Errorf("give --checkpoints, since there is no cache directory: %w", err)
		}
		o.CheckpointDir = filepath.Join(cache, "trestle", "copy")
	}
	return nil
}

func (f *copyFlags) completeMirror(cmd *cobra.Command) (err error) {
	for _, name := range []string{"finish-file", "interval", "overlap"} {
		if cmd.Flags().Changed(name) && !f.follows {
			return fmt.Errorf("--%s needs --follow", name)
		}
	}
	f.options.Mirror = f.options.Mirror || f.follows
	// A script should learn this now, and not on the first day that there is something to delete.
	if f.options.Mirror && !saidYes(cmd) && !isTerminal(os.Stdin) {
		return errors.New("nothing was done, since a mirror asks before it deletes, and there is no terminal to ask on: give --yes to go ahead")
	}
	if f.follows {
		f.options.Follow, f.follow.Finishing = &f.follow, f.finish.given
		f.follow.HowToFinish, err = f.finish.instructions()
	}
	return err
}

func parseRenames(given []string) (map[string]string, error) {
	renames := map[string]string{}
	for _, text := range given {
		from, to, _ := strings.Cut(text, "=")
		if from == "" || to == "" {
			return nil, fmt.Errorf("--rename takes OLD=NEW, not %.70q", restclient.Redact(text))
		}
		if _, repeated := renames[from]; repeated {
			return nil, fmt.Errorf("--rename names %.70q twice", restclient.Redact(from))
		}
		renames[from] = to
	}
	return renames, nil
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

func (f *copyFlags) progress(p tablecopy.Progress, elapsed time.Duration) string {
	if p.Compared > 0 {
		return "Compared " + human.Entities(p.Compared) + copyRetries(p)
	}
	if !p.CaughtUp.IsZero() {
		return fmt.Sprintf("%v behind: %v%s", time.Since(p.CaughtUp).Round(time.Second), p.Changes, copyRetries(p))
	}
	if f.options.Mirror || f.json && p.Listed > 0 {
		return fmt.Sprintf("Read %s: %v%s", human.Entities(p.Listed), p.Changes, copyRetries(p))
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
