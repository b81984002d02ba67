// Package driver puts Azure's Go SDK and Trestle's behind one interface, so that a test can use either, or both.
package driver

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"trestle/client"
)

// Kind says what an Op does.
type Kind string

// The kinds of write.
const (
	Insert          Kind = "insert"
	Replace         Kind = "replace"
	Merge           Kind = "merge"
	InsertOrReplace Kind = "insert or replace"
	InsertOrMerge   Kind = "insert or merge"
	Delete          Kind = "delete"
	// The checks write nothing, and only Trestle's SDK has them.
	Check       Kind = "check"
	CheckAbsent Kind = "check absent"
)

// Conditional reports whether the kind needs the entity to exist, and takes an ETag.
func (k Kind) Conditional() bool { return k == Replace || k == Merge || k == Delete || k == Check }

// Writes reports whether the kind changes its entity.
func (k Kind) Writes() bool { return k != Check && k != CheckAbsent }

// Op is one write to one entity.
type Op struct {
	Kind    Kind
	Entity  client.Entity
	IfMatch client.ETag
}

// Driver is one SDK, connected to one node. It never retries. A server's refusal holds a *client.Error.
type Driver interface {
	fmt.Stringer
	CreateTable(ctx context.Context, name string) error
	DeleteTable(ctx context.Context, name string) error
	ListTables(ctx context.Context, q client.TableQuery) (client.TablePage, error)
	// Write sends one operation by itself, and more as a batch. The ETag means nothing if all are deletes.
	Write(ctx context.Context, table string, ops ...Op) (client.ETag, error)
	Get(ctx context.Context, table, partitionKey, rowKey string) (client.Entity, error)
	// Query fills q.Explain only over gRPC.
	Query(ctx context.Context, table string, q client.Query) (client.Page, error)
}

// Code returns Azure's name for a refusal, "" for no error, and the whole text of any other error.
func Code(err error) string {
	if err == nil {
		return ""
	}
	if refusal, ok := errors.AsType[*client.Error](err); ok {
		return refusal.Code
	}
	return err.Error()
}

// Culprit returns the index of the operation that a refusal blames, or client.NoOperation.
func Culprit(err error) int {
	if refusal, ok := errors.AsType[*client.Error](err); ok {
		return refusal.Operation
	}
	return client.NoOperation
}

// All follows a query's tokens to the end.
func All(ctx context.Context, d Driver, table string, q client.Query) ([]client.Entity, error) {
	var entities []client.Entity
	for {
		page, err := d.Query(ctx, table, q)
		if err != nil {
			return nil, err
		}
		entities = append(entities, page.Entities...)
		if page.Next == "" {
			return entities, nil
		}
		if page.Next == q.Token {
			return nil, fmt.Errorf("the page at token %q names itself as the next", q.Token)
		}
		q.Token = page.Next
	}
}

// Diff describes how two lists of entities differ, or returns "". It overlooks the order of properties,
// which Azure's Go SDK does not keep, and the Timestamp, which the ETag stands for.
func Diff(want, got []client.Entity) string {
	want, got = normalized(want), normalized(got)
	// cmp is slow, so it is asked only about lists that are not plainly the same.
	if reflect.DeepEqual(want, got) {
		return ""
	}
	return cmp.Diff(want, got, cmpopts.EquateNaNs(), cmpopts.EquateEmpty())
}

func normalized(entities []client.Entity) []client.Entity {
	entities = slices.Clone(entities)
	for i, e := range entities {
		entities[i].Timestamp = time.Time{}
		entities[i].Properties = slices.SortedFunc(slices.Values(e.Properties), func(a, b client.Property) int {
			return strings.Compare(a.Name, b.Name)
		})
	}
	return entities
}
