package cli

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"trestle/client"
	"trestle/proto/entity"
	"trestle/server/internal/datadir"
	"trestle/server/internal/devcluster"
	"trestle/server/internal/human"
	"trestle/server/internal/transfer"
)

// seedFile is a file of --seed, and the table that it is for.
type seedFile struct{ path, account, table string }

// findSeeds lists DIR/TABLE.EXT for the first account, and DIR/ACCOUNT/TABLE.EXT for any. It refuses what looks
// like a mistake, since a test that starts without its data fails far from the cause.
func findSeeds(cmd *cobra.Command, dir string, accounts []devcluster.Account) ([]seedFile, error) {
	var files []seedFile
	pathOf := map[string]string{}
	var visit func(folder, account string) error
	visit = func(folder, account string) error {
		entries, err := os.ReadDir(folder)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			name, path := entry.Name(), filepath.Join(folder, entry.Name())
			if strings.HasPrefix(name, ".") {
				continue
			}
			info, err := os.Stat(path) // A mounted folder may hold links.
			table, _, importable := transfer.TableOf(name)
			key := account + "/" + strings.ToLower(table)
			switch {
			case err != nil:
			case info.IsDir() && folder == dir && slices.ContainsFunc(accounts, func(a devcluster.Account) bool { return a.Name == name }):
				err = visit(path, name)
			case info.IsDir():
				err = fmt.Errorf("the folder %s is no account's: the layout is TABLE.EXT or ACCOUNT/TABLE.EXT, with each ACCOUNT in --account", path)
			case !importable || !info.Mode().IsRegular():
				notef(cmd, "Skipped %s, which is in no format that can be imported.", human.Safe(path))
			case pathOf[key] != "":
				err = fmt.Errorf("%s and %s are for the same table", pathOf[key], path)
			default:
				if err = entity.CheckTableName(table); err != nil {
					err = fmt.Errorf("%s must be named after its table: %w", path, err)
				}
				files, pathOf[key] = append(files, seedFile{path, account, table}), path
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	if err := visit(dir, accounts[0].Name); err != nil {
		return nil, fmt.Errorf("--seed: %w", err)
	}
	if len(files) == 0 {
		notef(cmd, "%s has no tables to seed.", human.Safe(dir))
	}
	return files, nil
}

// seed loads each file whose table this data directory has never been given, and doesn't have.
func seed(cmd *cobra.Command, r devcluster.Running, files []seedFile) (err error) {
	var trust *tls.Config
	if r.OIDC {
		if trust, err = (&authoritiesFlag{path: r.CertFile}).config(); err != nil {
			return err
		}
	}
	clients := map[string]*client.Client{}
	for _, a := range r.AllAccounts() {
		c, err := client.New(connectionForm{}.text(a.Name, a.Keys[0], r.NodeInfos()), client.WithTLS(trust))
		if err != nil {
			return err
		}
		defer c.Close()
		clients[a.Name] = c
	}
	kept := 0
	for _, file := range files {
		seededBefore, err := file.load(cmd, r.Dir, clients[file.account])
		if err != nil {
			return fmt.Errorf("--seed: %s: %w", file.path, err)
		}
		if seededBefore {
			kept++
		}
	}
	if kept > 0 {
		notef(cmd, "Left alone %s that an earlier run seeded. To seed afresh, use --in-memory or a new --data.", human.Count(kept, "table"))
	}
	return nil
}

// A table's mark is this while it is being loaded, and then its file's hash. The mark outlasts the table,
// so one that the user has deleted stays deleted.
const seedBegun = "begun"

func (f seedFile) load(cmd *cobra.Command, dir *datadir.Development, c *client.Client) (seededBefore bool, err error) {
	mark, markErr := dir.SeedMark(f.account, f.table)
	hash, err := hashFile(f.path)
	if err := cmp.Or(markErr, err); err != nil {
		return false, err
	}
	path := human.Safe(f.path)
	if mark != "" && mark != seedBegun {
		if mark != hash {
			notef(cmd, "%s has changed since it was seeded, and is not loaded again.", path)
		}
		return true, nil
	}
	_, err = c.Table(f.table).Describe(cmd.Context())
	switch {
	case errors.Is(err, client.ErrTableNotFound):
		notef(cmd, "Seeding %s from %s.", f.account, path)
	case err != nil:
		return false, err
	case mark == seedBegun:
		notef(cmd, "Seeding %s with the rest of %s, which an earlier run did not finish.", f.account, path)
	default:
		notef(cmd, "Skipped %s, since %s has the table %s already.", path, f.account, f.table)
		return false, nil
	}
	if err := dir.SetSeedMark(f.account, f.table, seedBegun); err != nil {
		return false, err
	}
	if err := (&importOptions{ifExists: "skip"}).run(cmd, []string{f.table, f.path}, c); err != nil {
		// A bad file makes no table, and one that the user makes later must not pass for half a seed.
		if _, missing := c.Table(f.table).Describe(cmd.Context()); errors.Is(missing, client.ErrTableNotFound) {
			err = errors.Join(err, dir.SetSeedMark(f.account, f.table, ""))
		}
		if strings.Contains(err.Error(), " --") {
			err = fmt.Errorf(`%w (those flags are "trestle import"'s, and "trestle export" then writes a file that needs none)`, err)
		}
		return false, err
	}
	return false, dir.SetSeedMark(f.account, f.table, hash)
}

func hashFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hex.EncodeToString(hash.Sum(nil)), err
}
