package tablecopy

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"trestle/server/internal/human"
)

const (
	bucketCount = 1 << 16
	// maxNamed bounds the differing entities that are named for one table, and maxSuspects the keys kept to find them.
	maxNamed    = 100
	maxSuspects = 50_000

	changedMeanwhile = "it changed while it was being compared"
)

// A Difference is one way in which a table of the target is not as the source's.
type Difference struct{ Table, What string }

func (d Difference) String() string { return d.Table + ": " + d.What }

// summary adds up a table's entities in buckets by key. So it has a fixed size, and is the same in whatever order they come.
type summary [bucketCount]struct{ count, digest uint64 }

func bucketOf(k key) int { return int(maphash.Comparable(digestSeed, k) % bucketCount) }

func (s *summary) count() (total int64) {
	for _, bucket := range s {
		total += int64(bucket.count)
	}
	return total
}

func (j *Job) verifyAll(ctx context.Context, tables []table) ([]Difference, error) {
	found := make([][]Difference, len(tables))
	err := eachTable(ctx, tables, func(ctx context.Context, i int) error {
		differences, err := j.verifyTable(ctx, tables[i])
		j.differences.Add(int64(len(differences)))
		for _, what := range differences {
			found[i] = append(found[i], Difference{tables[i].String(), what})
			if j.report != nil {
				err = errors.Join(err, j.report.add(reportLine{Difference: "table", Detail: what}.of(tables[i])))
			}
		}
		return err
	})
	return slices.Concat(found...), err
}

func (j *Job) verifyTable(ctx context.Context, t table) (differences []string, err error) {
	inSource, err := j.source.first(ctx, t.source, "", 1)
	if err != nil {
		return nil, err
	}
	if _, err := j.target.first(ctx, t.target, "", 1); isMissingTable(err) {
		return []string{"the target has no such table"}, nil
	} else if err != nil {
		return nil, err
	}
	if same, err := j.sharesETag(ctx, t, inSource); err != nil {
		return nil, err
	} else if same {
		j.notify("%s: warning: %v.", t, errSameTable)
	}
	if differences, err = j.verifyPolicies(ctx, t); err != nil && !errors.Is(err, errNoPolicies) {
		return nil, err
	}
	if j.report != nil {
		return differences, j.reportEntities(ctx, t)
	}
	entities, err := j.compareEntities(ctx, t)
	return append(differences, entities...), err
}

func (j *Job) verifyPolicies(ctx context.Context, t table) ([]string, error) {
	if !j.reachesPolicies() {
		return nil, nil
	}
	source, err := j.source.policies(ctx, t.source)
	if err != nil {
		return nil, err
	}
	target, err := j.target.policies(ctx, t.target)
	if err != nil {
		return nil, err
	}
	return comparePolicies(source, target), nil
}

// scanBoth reads the table on both sides at once.
func (j *Job) scanBoth(ctx context.Context, t table, visit func(side int, e entity)) error {
	group, ctx := errgroup.WithContext(ctx)
	for side, s := range j.sides() {
		group.Go(func() error {
			for p, err := range s.pages(ctx, query{table: t.on(side), pageSize: firstPageSize}) {
				if err != nil {
					return err
				}
				for _, e := range p.entities {
					visit(side, e)
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// compareEntities reads each side once if they are equal. Otherwise it reads them again, for the keys in the buckets that differ.
func (j *Job) compareEntities(ctx context.Context, t table) ([]string, error) {
	sums := new([2]summary)
	err := j.scanBoth(ctx, t, func(side int, e entity) {
		bucket := &sums[side][bucketOf(e.key)]
		bucket.count++
		bucket.digest += e.digest
		if side == sourceSide {
			j.compared.Add(1)
		}
	})
	if err != nil {
		return nil, err
	}
	suspect, all := suspectBuckets(&sums[0], &sums[1])
	if len(suspect) == 0 {
		j.notifySame(t, sums[0].count())
		return nil, nil
	}
	keys, err := j.differingKeys(ctx, t, suspect)
	if err != nil {
		return nil, err
	}
	var differences []string
	for _, k := range keys[:min(len(keys), maxNamed)] {
		what, err := j.describe(ctx, t, k)
		if err != nil {
			return nil, err
		}
		differences = append(differences, k.String()+": "+what)
	}
	if len(keys) == 0 {
		return []string{changedMeanwhile}, nil
	}
	if !all || len(keys) > maxNamed {
		differences = append(differences,
			fmt.Sprintf("more entities differ; the source has %d and the target %d", sums[0].count(), sums[1].count()))
	}
	return differences, nil
}

func (j *Job) notifySame(t table, count int64) {
	j.notify("%s: both sides have the same %s.", t, human.Entities(count))
}

// suspectBuckets returns some of the buckets that differ, and whether that is all of them.
func suspectBuckets(source, target *summary) (suspect map[int]bool, all bool) {
	suspect = map[int]bool{}
	var keys uint64
	for i := range source {
		if source[i] == target[i] {
			continue
		}
		if len(suspect) == maxNamed || keys >= maxSuspects {
			return suspect, false
		}
		suspect[i], keys = true, keys+max(source[i].count, target[i].count)
	}
	return suspect, true
}

func (j *Job) differingKeys(ctx context.Context, t table, suspect map[int]bool) ([]key, error) {
	var mu sync.Mutex
	// An entity is dropped once its equal has been seen.
	unmatched := map[key]uint64{}
	err := j.scanBoth(ctx, t, func(_ int, e entity) {
		if !suspect[bucketOf(e.key)] {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		if digest, seen := unmatched[e.key]; seen && digest == e.digest {
			delete(unmatched, e.key)
		} else {
			unmatched[e.key] = e.digest
		}
	})
	return slices.SortedFunc(maps.Keys(unmatched), key.compare), err
}

func (j *Job) describe(ctx context.Context, t table, k key) (string, error) {
	source, err := j.source.find(ctx, t.source, k)
	if err != nil {
		return "", err
	}
	target, err := j.target.find(ctx, t.target, k)
	switch {
	case err != nil:
		return "", err
	case source.digest == target.digest:
		return changedMeanwhile, nil
	case !target.exists():
		return "only in the source", nil
	case !source.exists():
		return "only in the target", nil
	}
	inSource, inTarget := source.properties(), target.properties()
	names := slices.AppendSeq(slices.Collect(maps.Keys(inSource)), maps.Keys(inTarget))
	slices.Sort(names)
	var changes []string
	for _, name := range slices.Compact(names) {
		if inSource[name] != inTarget[name] {
			changes = append(changes, fmt.Sprintf("%s is %v in the source and %v in the target", name, inSource[name], inTarget[name]))
		}
	}
	return strings.Join(changes, "; "), nil
}

func (p property) String() string {
	const shownRunes = 60
	typeName := strings.TrimPrefix(p.typeName, "Edm.")
	switch {
	case typeName == "":
		return "absent"
	case len([]rune(p.text)) > shownRunes:
		return fmt.Sprintf("%s %.*q...", typeName, shownRunes, p.text)
	}
	return fmt.Sprintf("%s %q", typeName, p.text)
}
