package tablecopy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	stored "trestle/proto/entity"
	"trestle/server/internal/restclient"
)

// chooseTables returns the tables that were asked for, or else all that both credentials reach.
func (j *Job) chooseTables(ctx context.Context) (names []string, err error) {
	names = slices.Clone(j.options.Tables)
	for _, s := range []*service{j.source, j.target} {
		only := s.onlyTable()
		if only == "" {
			continue
		}
		if len(names) == 0 {
			names = []string{only}
			j.notify("Only the table %s is included, since the %s's SAS is for that table.", only, s.role)
		}
		if slices.ContainsFunc(names, func(name string) bool { return !strings.EqualFold(name, only) }) {
			return nil, fmt.Errorf("the %s's SAS is only for the table %.63q", s.role, only)
		}
	}
	if len(names) == 0 {
		if names, err = j.source.listTables(ctx); err != nil {
			return nil, fmt.Errorf("list the tables, which --table avoids: %w", err)
		}
	}
	for _, name := range names {
		// A name goes into URLs as it is.
		if stored.CheckTableName(name) != nil {
			return nil, fmt.Errorf("%.70q is not a table's name, which is 3 to 63 letters and digits, and starts with a letter", restclient.Redact(name))
		}
	}
	if err := j.refuseTwins(ctx, names); err != nil {
		return nil, err
	}
	slices.SortStableFunc(names, func(a, b string) int { return strings.Compare(strings.ToLower(a), strings.ToLower(b)) })
	return slices.CompactFunc(names, strings.EqualFold), nil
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
			"choose one of each with --table, and copy the others to another account", strings.Join(found, ", "))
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

func isMissingTable(err error) bool { return hasCode(err, "TableNotFound") }
