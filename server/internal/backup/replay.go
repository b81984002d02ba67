package backup

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"filippo.io/age"
	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/server/internal/human"
)

// A change to the catalog whose time is known less well than this is worth a notice.
const vagueTime = entity.Ticks(2 * time.Second / entity.Tick)

// replay is the part of a journal that takes a backup to a later time.
type replay struct {
	journal      *journal
	segments     []journalFile
	since, until entity.Ticks
	// keys is the account keys at that time, encrypted.
	keys []byte
}

// eachChange visits the changes after a time in order. It returns the names of the catalogs from then on.
func (r *replay) eachChange(ctx context.Context, identities []age.Identity, after entity.Ticks, visit func(at entity.Ticks, key, value []byte) error) (catalogs []string, err error) {
	segments := slices.DeleteFunc(slices.Clone(r.segments), func(f journalFile) bool { return f.to <= after })
	read := func(ctx context.Context, f journalFile) (segment, error) {
		return r.journal.readSegment(ctx, f.Name, identities)
	}
	err = inOrder(ctx, segments, read, func(i int, s segment) error {
		each := func(name string, changes []byte) error {
			err := eachPair(changes, func(change, value []byte) error {
				if len(change) <= keys.MomentSize+keys.PrefixSize {
					return errHalfPair
				}
				if at, key := keys.SplitChange(change); at.Ticks() > int64(after) && at.Ticks() <= int64(r.until) {
					return visit(entity.Ticks(at.Ticks()), key, value)
				}
				return nil
			})
			if errors.Is(err, errHalfPair) {
				return damaged("%s: %v", name, err)
			}
			return err
		}
		for _, name := range s.Overflows {
			_, changes, err := r.journal.read(ctx, name, identities)
			if err == nil {
				err = each(name, changes)
			}
			if err != nil {
				return err
			}
		}
		for _, name := range s.Catalogs {
			if !slices.Contains(catalogs, name) {
				catalogs = append(catalogs, name)
			}
		}
		err := each(segments[i].Name, s.changes)
		after = segments[i].to
		return err
	})
	return catalogs, err
}

// apply visits all the changes, and returns what had expired by their end.
func (r *replay) apply(ctx context.Context, identities []age.Identity, visit func(key, value []byte) error) (expiryRules, error) {
	catalogs, err := r.eachChange(ctx, identities, r.since, func(_ entity.Ticks, key, value []byte) error { return visit(key, value) })
	if err != nil {
		return nil, err
	}
	rules := make(expiryRules)
	read := func(ctx context.Context, name string) (*catalogVersion, error) {
		return r.journal.readCatalog(ctx, name, identities)
	}
	return rules, inOrder(ctx, catalogs, read, func(_ int, version *catalogVersion) error {
		rules.follow(version, r.until)
		return nil
	})
}

// checkFiles is for a journal that can't be decrypted. It does nothing if r is nil.
func (r *replay) checkFiles(ctx context.Context) error {
	if r == nil {
		return nil
	}
	first, catalogs := r.segments[0], r.journal.all(catalogKind)
	for _, segment := range r.segments {
		if !slices.ContainsFunc(catalogs, func(f journalFile) bool { return f.to == segment.catalog }) {
			return damaged("%s lacks the catalog that %s needs", r.journal.store, segment.Name)
		}
	}
	files := slices.DeleteFunc(slices.Clone(r.journal.files), func(f journalFile) bool {
		return f.partial || f.from > r.until || f.to <= first.from && (f.kind != catalogKind || f.to < first.catalog)
	})
	return inParallel(ctx, filesAtOnce, files, func(ctx context.Context, f journalFile) error {
		_, _, err := r.journal.get(ctx, f.Name)
		return err
	})
}

// moveOn gives a backup the accounts and tables of the time that a replay reaches.
func (b *Backup) moveOn(ctx context.Context, r *replay, progress *Progress) error {
	if b.replay = r; b.IsLocked() {
		return nil
	}
	last, err := r.journal.readSegment(ctx, r.segments[len(r.segments)-1].Name, b.identities)
	if err != nil {
		return err
	}
	var known *catalogVersion
	for _, name := range last.Catalogs {
		version, err := r.journal.readCatalog(ctx, name, b.identities)
		switch {
		case err != nil:
			return err
		case known == nil || version.file.to <= r.until:
			known = version
		case version.file.from <= r.until:
			if err := r.addProven(ctx, b.identities, known, version, progress); err != nil {
				return err
			}
		}
	}
	for _, table := range known.Tables {
		delete(known.strays, table.ID)
	}
	if len(known.strays) > 0 {
		progress.noticef("The writes to %s are left out, with their parts of any transactions: each was made or truncated, "+
			"and then deleted or truncated, while nothing followed the cluster.", human.Count(len(known.strays), "table"))
	}
	b.Accounts, b.Tables, b.LeftOut, r.keys = known.Accounts, nil, known.leftOut, known.Keys
	if r.keys == nil && b.Keys != nil {
		progress.noticef("The follower stored no account keys, so they are as they were at %s.", spell(b.Moment))
	}
	for _, table := range known.Tables {
		switch left := (LeftOut{Account: table.Account, Name: table.Name}); {
		case table.Record.Value.Restoring != nil:
			left.Reason = "it was being restored"
			b.LeftOut = append(b.LeftOut, left)
		case !b.Covers.has(table.ID):
			left.Reason = "backup " + b.ID + " lacks it, since it was deleted or being restored then"
			b.LeftOut = append(b.LeftOut, left)
		default:
			b.Tables = append(b.Tables, table)
		}
	}
	return checkRecords(b.Accounts, b.Tables)
}

// addProven is for a time at which the next version of the catalog may or may not have come about, since the catalog has
// no times of its own. It takes from that version what is proven: a truncation, which has its time, and a new table that
// had been written to. So no transaction loses a half, and a table that may still have been there is kept.
// A rule of expiry that is in doubt is left off, since it could delete entities that were live.
func (r *replay) addProven(ctx context.Context, identities []age.Identity, known, next *catalogVersion, progress *Progress) error {
	had, stays, written := idsOf(known.Tables), idsOf(next.Tables), make(map[uint64]bool)
	maps.Copy(known.accounted, had)
	_, err := r.eachChange(ctx, identities, max(r.since, next.file.from-vagueTime), func(at entity.Ticks, key, value []byte) error {
		id := keys.TableID(key)
		if written[id] = true; at > max(known.file.to, next.file.from) && len(value) > 0 && !known.accounted[id] {
			known.strays[id] = true
		}
		return nil
	})
	same := func(a, b Table) bool { return a.ID == b.ID && a.Name == b.Name }
	if next.file.to-next.file.from > vagueTime && !slices.EqualFunc(known.Tables, next.Tables, same) {
		progress.noticef("Tables were made, deleted, renamed or truncated at unknown times between %s and %s, when nothing followed the cluster. "+
			"Those that may have been there are restored, under their earlier names.", spell(next.file.from.Time()), spell(next.file.to.Time()))
	}
	steady := steadyRules(known, next)
	// Successors go first, so that contents which were undeleted later are restored under the name that they had.
	for _, table := range slices.SortedStableFunc(slices.Values(next.Tables), func(a, b Table) int {
		return len(b.Record.Value.Truncations) - len(a.Record.Value.Truncations)
	}) {
		record, begun := r.rewind(table.Record.Value, had, written)
		if table = tableOf(record, 0); had[table.ID] {
			continue
		}
		had[table.ID] = true
		for _, earlier := range record.Truncations {
			delete(known.strays, earlier.Layout.GetId())
			known.accounted[earlier.Layout.GetId()] = true
		}
		truncated := slices.IndexFunc(known.Tables, func(t Table) bool {
			// What a truncation took may have been undeleted under another name.
			wasCut := slices.ContainsFunc(record.Truncations, func(cut *clusterpb.Truncation) bool { return cut.Layout.GetId() == t.ID })
			return (wasCut || !stays[t.ID]) && t.Record.Value.Feed() == record.Feed()
		})
		rival := slices.IndexFunc(known.Tables, func(t Table) bool { return t.Account == table.Account && strings.EqualFold(t.Name, table.Name) })
		switch {
		case record.Restoring != nil || record.Origin != nil:
			known.leaveOut(table, "it was restored or undeleted at about that time, and may not have been whole")
		case truncated >= 0 && begun && table.ID > known.Tables[truncated].ID:
			successor := proto.CloneOf(known.Tables[truncated].Record.Value)
			successor.Layout, successor.FeedId = record.Layout, record.Feed()
			known.Tables[truncated] = tableOf(successor, 0)
		case truncated >= 0:
			known.leaveOut(table, "it was undeleted at about that time, and what the table had before that is restored")
		case !begun:
		case rival < 0:
			known.Tables = append(known.Tables, table)
		case record.Layout.Epoch == 0 && !stays[known.Tables[rival].ID]: // It has never had another name.
			known.Tables[rival] = table
		default:
			known.leaveOut(table, "a newer table has had the name since about then, and only the older one is restored")
		}
	}
	for _, table := range known.Tables {
		if record := table.Record.Value; expires(record) && !steady[record.Feed()] {
			record.Settings.Expiry = nil
			progress.noticef(`The expiry of table %s of account %s is not known for that time, so it is left off: "trestle table set" gives it one.`, table.Name, table.Account)
		}
	}
	for _, account := range next.Accounts {
		if !slices.ContainsFunc(known.Accounts, func(a Account) bool { return a.Name == account.Name }) &&
			slices.ContainsFunc(known.Tables, func(t Table) bool { return t.Account == account.Name }) {
			known.Accounts, known.Keys = append(known.Accounts, account), next.Keys
		}
	}
	return err
}

// rewind returns a table without the truncations that are not proven by the replay's end, and whether that id is proven to have begun.
func (r *replay) rewind(latest *clusterpb.Table, had, written map[uint64]bool) (record *clusterpb.Table, begun bool) {
	record = proto.CloneOf(latest)
	// A standby lists no truncations, and has only this.
	cut := record.Settings.GetBeginsAt()
	isPast := func(cut int64) bool { return cut != 0 && entity.Ticks(cut) <= r.until }
	for i, last := range slices.Backward(record.Truncations) {
		if id := record.Layout.Id; had[id] || written[id] || isPast(last.Cut) {
			return record, true
		}
		record.Layout, record.Origin, record.Truncations, cut = cmp.Or(last.Layout, record.Layout), last.Origin, record.Truncations[:i], 0
	}
	return record, written[record.Layout.Id] || isPast(cut)
}

// steadyRules returns the feeds of the tables that had one rule of expiry all the way from a version to the next.
func steadyRules(known, next *catalogVersion) map[uint64]bool {
	before, steady := make(map[uint64]*clusterpb.TableSettings), make(map[uint64]bool)
	for _, table := range known.Tables {
		before[table.Record.Value.Feed()] = table.Record.Value.Settings
	}
	for _, table := range next.Tables {
		record := table.Record.Value
		steady[record.Feed()] = keepsRule(before[record.Feed()], record)
	}
	return steady
}

// keepsRule is false too for a rule that was replaced since the earlier settings, and then set again.
func keepsRule(earlier *clusterpb.TableSettings, record *clusterpb.Table) bool {
	return proto.Equal(earlier.GetExpiry(), record.Settings.GetExpiry()) && record.RetiringVersion <= earlier.GetVersion()
}

// leaveOut notes a table of a later version, if it had been written to.
func (v *catalogVersion) leaveOut(table Table, reason string) {
	if v.strays[table.ID] {
		delete(v.strays, table.ID)
		v.accounted[table.ID] = true
		v.leftOut = append(v.leftOut, LeftOut{Account: table.Account, Name: table.Name, Reason: reason})
	}
}

func idsOf(tables []Table) map[uint64]bool {
	ids := make(map[uint64]bool)
	for _, table := range tables {
		ids[table.ID] = true
	}
	return ids
}

// expiryRules has the rules that each table has had, by its id. The journal has an entity's expiry only when that is
// swept, so these find the entities that were gone but still stored.
type expiryRules map[uint64][]expiryRule

type expiryRule struct {
	// settings is the first that were seen with the rule, and lastVersion the version of the last.
	settings    *clusterpb.TableSettings
	lastVersion uint64
	rules       entity.Rules
	// until is the last time at which it is known to have applied.
	until    entity.Ticks
	replaced bool
	// propagated is set once every range is known to have had it. Until then it hides nothing.
	propagated bool
}

func (e expiryRules) follow(version *catalogVersion, until entity.Ticks) {
	if version.file.from > until {
		return
	}
	records, certain := make(map[uint64]*clusterpb.Table), version.file.to <= until
	for _, table := range version.Tables {
		records[table.ID] = table.Record.Value
	}
	for id, had := range e {
		last, record := &had[len(had)-1], records[id]
		if last.replaced {
			continue
		}
		if record != nil && keepsRule(last.settings, record) {
			last.lastVersion = record.Settings.Version
			delete(records, id)
		} else {
			last.until, last.replaced = version.file.from, true
		}
		// A range that gets later settings may have skipped those with the rule.
		if reached := record.GetPropagatedVersion(); certain && reached >= last.settings.Version && reached <= last.lastVersion {
			last.propagated = true
		}
	}
	for id, record := range records {
		if settings := record.Settings; certain && expires(record) {
			e[id] = append(e[id], expiryRule{
				settings: settings, lastVersion: settings.Version, rules: entity.RulesOf(record.Layout),
				until: until, propagated: record.PropagatedVersion >= settings.Version,
			})
		}
	}
}

// hasExpired leaves a row that can't be decoded to the check that reports it.
func (e expiryRules) hasExpired(key, value []byte) bool {
	return slices.ContainsFunc(e[keys.TableID(key)], func(r expiryRule) bool {
		if !r.propagated {
			return false
		}
		row := entity.Row{Position: key[keys.PrefixSize:], Value: value, Rules: r.rules}
		_, err := row.Decode()
		return err == nil && row.ExpiresAt(r.settings.Expiry) <= r.until && (!r.replaced || row.Timestamp() <= r.until)
	})
}
