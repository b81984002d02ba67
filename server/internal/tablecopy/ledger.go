package tablecopy

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// A version is the hash of an ETag, which a service changes with each write, even within one Timestamp. Zero is none.
type version uint64

func (e entity) version() version { return versionOf(e.etag) }

func versionOf(etag string) version {
	if etag == "" {
		return 0
	}
	return version(xxhash.Sum64String(etag) | 1)
}

// A match says that the source's and the target's versions of an entity have the same properties.
// With no source version, it says only that the target had the entity.
type match [2]version

func (m match) encode() []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(make([]byte, 0, 16), uint64(m[0])), uint64(m[1]))
}

func decodeMatch(data []byte) match {
	return match{version(binary.LittleEndian.Uint64(data)), version(binary.LittleEndian.Uint64(data[8:]))}
}

// The ledger keeps each entity's match on disk, so that listings of keys and ETags show which entities are equal.
//
// A match is about two versions, so it stays true whatever happens later to either table. That is why it needs no sync,
// and no order with the target's writes: a match that is lost or out of date only has its entity copied again.
type ledger struct {
	dir  string
	db   *pebble.DB
	lock *pebble.Lock
}

// ledgerMemory is the size of the cache. The memtables come out of it.
const ledgerMemory = 32 << 20

func (j *Job) openLedger() (*ledger, error) {
	o := j.options
	l := &ledger{dir: j.progressPath(fmt.Sprintf("ledger %t %q %q", o.Mirror, slices.Sorted(slices.Values(o.Tables)), o.Renames))}
	err := os.MkdirAll(l.dir, 0o700)
	if err != nil {
		return nil, err
	}
	if l.lock, err = pebble.LockDirectory(l.dir, vfs.Default); err != nil {
		return nil, fmt.Errorf("the same command seems to be running already, since %s cannot be locked: %w", l.dir, err)
	}
	store := filepath.Join(l.dir, "matches")
	if o.Restart || !o.Mirror {
		err = errors.Join(os.RemoveAll(store), os.RemoveAll(l.followMark()))
	}
	if err = errors.Join(err, os.RemoveAll(l.scratch()), os.Mkdir(l.scratch(), 0o700)); err == nil {
		options := &pebble.Options{CacheSize: ledgerMemory, MemTableSize: ledgerMemory / 4, Logger: quietLogger{}}
		// Each pass reads all of it in order, and most of it is hashes.
		options.Levels[0].BlockSize = 16 << 10
		options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
		l.db, err = pebble.Open(store, options)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the progress in %s cannot be read, and --restart ignores it: %w", l.dir, err), l.lock.Close())
	}
	return l, nil
}

// followMark is a file that says a move is under way. Matches don't: a mirror that was declined leaves those too.
func (l *ledger) followMark() string { return filepath.Join(l.dir, "following") }

func (l *ledger) markFollowing() error { return os.WriteFile(l.followMark(), nil, 0o600) }

func (l *ledger) wasFollowing() bool {
	_, err := os.Stat(l.followMark())
	return err == nil
}

// quietLogger leaves errors to the calls that return them.
type quietLogger struct{}

func (quietLogger) Infof(string, ...any)  {}
func (quietLogger) Errorf(string, ...any) {}
func (quietLogger) Fatalf(format string, args ...any) {
	pebble.DefaultLogger.Fatalf("the files under --checkpoints failed: "+format, args...)
}

// scratch is a directory for files that no later run needs.
func (l *ledger) scratch() string { return filepath.Join(l.dir, "scratch") }

func (l *ledger) close(keep bool) error {
	err := errors.Join(l.db.Close(), l.lock.Close())
	if keep {
		return err
	}
	return errors.Join(err, os.RemoveAll(l.dir))
}

// tableLedger is one table's part of the ledger. Its keys are its prefix, a section, and what the section says.
type tableLedger struct {
	*ledger
	prefix []byte
}

const (
	cutsSection      = 'c' // One key, for the cuts. It is there once the table has been read whole.
	inheritedSection = 'i' // One key, for the inherited settings.
	matchSection     = 'm' // By id, each entity's match.
	pendingSection   = 'p' // By key, the differences that the last survey found.
)

func (l *ledger) of(t table) tableLedger {
	return tableLedger{l, fmt.Appendf(nil, "%s/%s/", t.source, t.target)}
}

func (l tableLedger) key(section byte, rest []byte) []byte {
	return slices.Concat(l.prefix, []byte{section}, rest)
}

// appendTo writes a key so that those of a partition sort together.
func (k key) appendTo(dst []byte) []byte {
	return append(append(binary.AppendUvarint(dst, uint64(len(k.Partition))), k.Partition...), k.Row...)
}

func decodeKey(data []byte) key {
	length, n := binary.Uvarint(data)
	text := string(data[n:])
	return key{text[:length], text[length:]}
}

const hashBytes = 8

// appendID writes a key after its hash. Ids with the same first bytes are an even share of any table.
func (k key) appendID(dst []byte) []byte {
	start := len(dst)
	dst = k.appendTo(append(dst, make([]byte, hashBytes)...))
	binary.BigEndian.PutUint64(dst[start:], xxhash.Sum64(dst[start+hashBytes:]))
	return dst
}

// get returns nil if there is no such key.
func (l tableLedger) get(key []byte) ([]byte, error) {
	value, closer, err := l.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer closer.Close()
	return slices.Clone(value), nil
}

func (l tableLedger) match(k key) (m match, found bool, err error) {
	value, err := l.get(k.appendID(l.key(matchSection, nil)))
	if value == nil {
		return m, false, err
	}
	return decodeMatch(value), true, nil
}

// record notes the ETags that the target gave a batch. With none, the batch was deleted.
func (l tableLedger) record(batch []entity, etags []string) (err error) {
	changes, prefix := l.db.NewBatch(), l.key(matchSection, nil)
	defer changes.Close()
	for i, e := range batch {
		if id := e.key.appendID(prefix); etags == nil {
			err = errors.Join(err, changes.Delete(id, nil))
		} else {
			err = errors.Join(err, changes.Set(id, match{e.version(), versionOf(etags[i])}.encode(), nil))
		}
	}
	return errors.Join(err, changes.Commit(pebble.NoSync))
}

// each visits a section's keys that start with some bytes, in order. What it passes is valid only during the call.
func (l tableLedger) each(section byte, start []byte, visit func(rest, value []byte) error) error {
	lower := l.key(section, start)
	it, err := l.db.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: prefixEnd(lower)})
	if err != nil {
		return err
	}
	for valid := it.First(); valid && err == nil; valid = it.Next() {
		err = visit(it.Key()[len(l.prefix)+1:], it.Value())
	}
	return errors.Join(err, it.Close())
}

// prefixEnd returns the least key after all that have the prefix, which must not be all 0xff.
func prefixEnd(prefix []byte) []byte {
	end := slices.Clone(prefix)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return end
}

func (l tableLedger) clear(section byte) error {
	return l.db.DeleteRange(l.key(section, nil), l.key(section+1, nil), pebble.NoSync)
}

// cuts returns the keys that divided the table evenly when it was last read whole, and whether it has been.
func (l tableLedger) cuts() (cuts []key, found bool, err error) {
	value, err := l.get(l.key(cutsSection, nil))
	if value == nil {
		return nil, false, err
	}
	err = json.Unmarshal(value, &cuts)
	return cuts, true, err
}

// setCuts ends a reading of the whole table. It syncs, so that a kill doesn't lose the matches that Pebble has buffered.
func (l tableLedger) setCuts(cuts []key) error {
	value, err := json.Marshal(cuts)
	if err != nil {
		return err
	}
	return l.db.Set(l.key(cutsSection, nil), value, pebble.Sync)
}
