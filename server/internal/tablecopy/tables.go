package tablecopy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	stored "trestle/proto/entity"
	"trestle/server/internal/human"
	"trestle/server/internal/restclient"
)

// The sides of a job, as indexes.
const (
	sourceSide = iota
	targetSide
)

// table has the name on each side.
type table struct{ source, target string }

func (t table) on(side int) string { return [...]string{t.source, t.target}[side] }

func (t table) String() string {
	if t.source == t.target {
		return t.source
	}
	return t.source + " (as " + t.target + ")"
}

// chooseTables returns the tables that were asked for, or else all that both credentials reach.
func (j *Job) chooseTables(ctx context.Context) ([]table, error) {
	names, err := j.sourceNames(ctx)
	if err != nil {
		return nil, err
	}
	tables, err := j.nameTargets(ctx, names)
	if err != nil {
		return nil, err
	}
	for side, s := range j.sides() {
		only := s.onlyTable()
		if only != "" && slices.ContainsFunc(tables, func(t table) bool { return !strings.EqualFold(t.on(side), only) }) {
			return nil, fmt.Errorf("the %s's SAS is only for the table %.63q", s.role, only)
		}
	}
	if tables, err = j.refuseMerges(ctx, tables); err != nil {
		return nil, err
	}
	j.tables.Store(int64(len(tables)))
	return tables, j.refuseOverlap(ctx, tables)
}

func (j *Job) sourceNames(ctx context.Context) (names []string, err error) {
	names = slices.Clone(j.options.Tables)
	for _, s := range j.sides() {
		only := s.onlyTable()
		if only == "" || len(names) > 0 {
			continue
		}
		names = []string{only}
		for from, to := range j.options.Renames {
			if s == j.target && strings.EqualFold(to, only) {
				names = []string{from}
			}
		}
		j.notifyOnce("Only the table %s is included, since the %s's SAS is for that table.", names[0], s.role)
	}
	if len(names) == 0 {
		if names, err = j.source.listTables(ctx); err != nil {
			return nil, fmt.Errorf("list the tables, which --table avoids: %w", err)
		}
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(strings.ToLower(a), strings.ToLower(b)) })
	return names, nil
}

// checkName allows whatever any service does. Cosmos DB allows the most.
func checkName(name string) error {
	if name == "" || len(name) > maxNameBytes || strings.ContainsAny(name, `/\?#=`) || !human.IsPrintable(name) {
		return fmt.Errorf("%.70q is not a table's name, which is 3 to 63 letters and digits, and starts with a letter", restclient.Redact(name))
	}
	return nil
}

const maxNameBytes = 255

func (j *Job) nameTargets(ctx context.Context, names []string) ([]table, error) {
	tables := make([]table, len(names))
	for i, name := range names {
		if err := checkName(name); err != nil {
			return nil, err
		}
		tables[i].source = name
	}
	for from, to := range j.options.Renames {
		i := slices.Index(names, from)
		// Another spelling will do, unless it could mean either of two tables.
		if like := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.EqualFold(name, from) }); i < 0 && len(like) == 1 {
			i = slices.Index(names, like[0])
		}
		if i < 0 {
			return nil, fmt.Errorf("--rename names %.70q, which is not among the tables to copy", restclient.Redact(from))
		}
		if tables[i].target != "" {
			return nil, fmt.Errorf("--rename names %s twice", names[i])
		}
		tables[i].target = to
	}
	for i, t := range tables {
		if first := slices.Index(names, t.source); first < i {
			tables[i] = tables[first]
			continue
		}
		var err error
		if tables[i].target, err = j.targetName(ctx, t); err != nil {
			return nil, err
		}
	}
	return tables, nil
}

// targetName keeps a name that only Cosmos DB allows if the target takes it, and otherwise drops its hyphens.
func (j *Job) targetName(ctx context.Context, t table) (string, error) {
	name := cmp.Or(t.target, t.source)
	if stored.CheckTableName(name) == nil {
		return name, nil
	}
	_, err := j.target.first(ctx, name, "", 1)
	if err == nil || isMissingTable(err) {
		return name, nil
	}
	if refused, ok := errors.AsType[*restclient.RefusalError](err); !ok || refused.Status != http.StatusBadRequest {
		return "", fmt.Errorf("table %s: %w", name, err)
	}
	plain := strings.ReplaceAll(name, "-", "")
	if t.target != "" || stored.CheckTableName(plain) != nil {
		return "", fmt.Errorf("%.70q is not a table's name for the target, which takes 3 to 63 letters and digits that start with a letter: give one with --rename OLD=NEW",
			restclient.Redact(name))
	}
	j.notifyOnce("%s: the target takes no hyphen in a name, so it is %s there. --rename chooses another name.", name, plain)
	return plain, nil
}

// refuseMerges fails if two tables would become one, and drops a table that was only named twice.
func (j *Job) refuseMerges(ctx context.Context, tables []table) (distinct []table, err error) {
	byTarget := map[string]table{}
	var sameButForCase []string
	for _, t := range tables {
		switch other, taken := byTarget[strings.ToLower(t.target)]; {
		case !taken:
			byTarget[strings.ToLower(t.target)], distinct = t, append(distinct, t)
		case strings.EqualFold(other.source, t.source):
			sameButForCase = append(sameButForCase, other.source, t.source)
		default:
			return nil, fmt.Errorf("%s and %s would both be %s in the target: give one another name with --rename", other.source, t.source, t.target)
		}
	}
	return distinct, j.refuseTwins(ctx, sameButForCase)
}

// refuseOverlap fails if the job would write to a table that it also reads, as it could within one account.
func (j *Job) refuseOverlap(ctx context.Context, tables []table) error {
	sources := map[string]string{}
	for _, t := range tables {
		sources[strings.ToLower(t.source)] = t.source
	}
	for _, t := range tables {
		read, overlaps := sources[strings.ToLower(t.target)]
		if overlaps && j.source.identity() == j.target.identity() {
			return fmt.Errorf("the source and the target are the same account, and %s would be both read and written: choose tables with --table, and --rename each", read)
		}
		if !overlaps || read == t.source || !j.options.Copy {
			continue
		}
		// The account may have two addresses.
		first, err := j.source.first(ctx, read, "", 1)
		if err != nil {
			return fmt.Errorf("table %s: %w", read, err)
		}
		if same, err := j.sharesETag(ctx, table{read, t.target}, first); same {
			return fmt.Errorf("table %s would be both read and written: %w", read, errSameTable)
		} else if err != nil && !isMissingTable(err) {
			return fmt.Errorf("table %s: %w", t.target, err)
		}
	}
	return nil
}

// refuseTwins fails if names that differ only in case are different tables of the source, as they can be in Cosmos DB.
func (j *Job) refuseTwins(ctx context.Context, names []string) error {
	found := twins(names)
	if len(found) > 0 && len(j.options.Tables) > 0 {
		// Most services take such names for one table. Only the list of tables shows whether this one does.
		listed, err := j.source.listTables(ctx)
		if err != nil {
			return fmt.Errorf("--table has %s, which may be different tables: give one of them, since listing the tables failed: %w", found[0], err)
		}
		found = twins(slices.DeleteFunc(listed, func(name string) bool { return !slices.Contains(names, name) }))
	}
	if len(found) > 0 {
		return fmt.Errorf("the source has tables whose names differ only in case, and a target may take them for one: %s; "+
			"give one of each another name with --rename, or leave it out with --table", strings.Join(found, ", "))
	}
	return nil
}

// twins returns each set of names that differ only in case, as in "Orders and orders".
func twins(names []string) (sets []string) {
	spellings := make(map[string][]string)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		spellings[strings.ToLower(name)] = append(spellings[strings.ToLower(name)], name)
	}
	for _, set := range spellings {
		if len(set) > 1 {
			sets = append(sets, strings.Join(set, " and "))
		}
	}
	slices.Sort(sets)
	return sets
}

func (s *service) listTables(ctx context.Context) (names []string, err error) {
	for from := (restclient.Token{}); from != nil; {
		a, err := s.do(ctx, restclient.Request{Method: http.MethodGet, Path: "/Tables", Query: from.Query()})
		if err != nil {
			return nil, err
		}
		var list struct{ Value []struct{ TableName string } }
		if err := json.Unmarshal(a.Body, &list); err != nil || list.Value == nil {
			return nil, errors.New("the answer is not a list of tables")
		}
		for _, table := range list.Value {
			names = append(names, table.TableName)
		}
		from = a.Next("NextTableName")
	}
	return names, nil
}

func (s *service) createTable(ctx context.Context, name string) error {
	_, err := s.do(ctx, restclient.CreateTable(name))
	if err != nil && !hasCode(err, "TableAlreadyExists") {
		return fmt.Errorf("create it: %w", err)
	}
	return nil
}

// isMissingTable takes the error of a query, which is not found for no other reason.
func isMissingTable(err error) bool {
	return hasCode(err, "TableNotFound") || hasCode(err, "ResourceNotFound")
}
